name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: sqlite://shop.db
transform:
  - set: { origin: crm }
  - keep: [id, total]
plugin:
  use: table
  config: { table: orders, key: value.id, version: value.version }
