name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topic_pattern: '*.orders'
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
