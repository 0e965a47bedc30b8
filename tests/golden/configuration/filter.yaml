name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
  filter:
    status: paid
    value.region: []
    value.total: { above: 5 }
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
