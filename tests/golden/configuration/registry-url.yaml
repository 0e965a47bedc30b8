name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
  format: avro
  schema_registry: https://app:${SECRET}/x@registry.invalid
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
