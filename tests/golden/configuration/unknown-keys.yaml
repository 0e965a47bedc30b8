name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topcis: orders
store:
  url: sqlite://shop.db
plugin:
  use: table
  config:
    table: orders
    key: value.id
    version: value.version
    colums: { total: value.total }
limit:
  buffer: 64MiB
errors:
  Max-Held: 10
