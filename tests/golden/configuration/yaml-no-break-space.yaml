name: orders
source:
  topics: orders
