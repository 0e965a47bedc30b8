name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: postgres://db.invalid/shop?sslcert=client.pem
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
