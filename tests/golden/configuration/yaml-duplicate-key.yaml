name: orders
source:
  topics: orders
  Topics: payments
