name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: [order-events]
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: [value.order_id]
    version: [value.version]
