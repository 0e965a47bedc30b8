name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: postgres://app:1/${SECRET}@db.invalid/shop
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
