name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: 'sqlite://:memory:'
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
