name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
http:
  certificate: ${file:client.pem}
  key: -----BEGIN PRIVATE KEY----- ${SECRET}
