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
  ca: ca.pem
  certificate: client.pem
  key: client.key
