name: orders
source:
  brokers: ${KAFKA_BROKERS}
  topics: orders
store:
  url: sqlite://shop.db
transform:
  - renam: { a: b }
  - drop: [password]
    keep: [id]
  - cast:
      total: money
      born: YYYY-MM-DD
  - mask:
      value.ssn: '***'
      card: { hash: md5, key: '${SECRET}' }
  - route: { match: 'shop\.(.*', to: $1 }
  - route: { match: 'shop\.(.*)', to: $2 }
  - set: { origin: crm }
    when: { value.total: { above: 5 } }
plugin:
  use: table
  config: { table: orders, key: value.id, version: value.version }
