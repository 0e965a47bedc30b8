name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
  schema_registry:
    password: ${SECRET}
    token: two words
    key: ${file:client.key}
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
