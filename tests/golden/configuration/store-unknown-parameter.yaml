name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: mysql://db.invalid/shop?timezone=UTC
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
