name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: mysql://app:${SECRET}@db.invalid
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
