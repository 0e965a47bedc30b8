name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: postgres://db.invalid/shop?sslmode=verify-ca
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
