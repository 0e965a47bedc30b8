name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
  format: avro
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
