name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
  fromat: debezium
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: source.key
    version: value.version
