name: every-key.transform
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC}']
  filter:
    value.total: { gt: 0, gte: 1, lt: 100, lte: 99 }
    value.region: { matches: 'eu-.*', not: { in: [eu-test] } }
    header.tenant: { exists: true, eq: acme }
store:
  url: ${STORE_URL}
transform:
  - extract: payload
  - rename: { uid: id, address.city: city }
  - cast:
      created_at: epoch_millis
      born: dd/MM/yyyy
      seen: { from: [epoch_seconds, iso], to: date }
      count: { to: int32, truncate: true }
  - mask: { ssn: '***', phone: null, email: { hash: sha256, key: a key }, note: { empty: true } }
  - drop: [password]
    when: { topic: { matches: 'crm.*' } }
  - set: { origin: crm, read_at: { from: timestamp }, rule: { value: { from: here } } }
  - wrap: row
    when: { header.kind: bare }
  - flatten: _
  - keep: [id, v, x]
  - route: { from: topic, match: 'prod\.(.*)', to: $1_$timestamp, timestamp: yyyyMM }
  - filter: { tombstone: false }
plugin:
  use: ../table.wasm
  config: { table: t, key: [value.id], version: [value.v] }
allow: { tables: [t] }
