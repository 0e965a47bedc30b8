name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
  topic_pattern: orders.*
  start: 'group:'
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
errors:
  dead_letter_topic: orders-dead
