name: orders
---
name: payments
