name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: source.key
    version: value.version
