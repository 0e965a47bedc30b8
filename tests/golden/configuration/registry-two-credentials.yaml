name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
  schema_registry:
    url: https://app:${SECRET}@registry.invalid
    token: ${SECRET}
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
