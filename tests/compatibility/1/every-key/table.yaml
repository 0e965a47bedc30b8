name: every-key.table
source:
  brokers: ['${KAFKA_BROKERS}']
  topics: ['${TOPIC}']
  group: ${TOPIC}
  start: earliest
  format: avro
  key_format: text
  tombstones: ignore
  schema_registry:
    url: ['http://${ENDPOINT}']
    username: app
    password: ${file:password.txt}
    ca: ${CA}
    certificate: ${CERTIFICATE}
    key: ${KEY}
  filter:
    header.tenant: [acme]
    value.status: { not: [draft, null] }
  kafka:
    session.timeout.ms: 10000
store:
  url: ${STORE_URL}
  keep_receipts: 14d
plugin:
  use: table
  config:
    table: t
    key: [value.id]
    version: [value.v]
    mode: sequence
    first: 0
    write: upsert
    columns: { x: header.x }
    unknown_fields: fail
errors: { attempts: 3, max_held: 1000, on_conflict: skip, dead_letter_topic: dead-letters }
limits: { buffer: 32MiB, concurrency: '${CONCURRENCY:-2}', rate: 100/min, plugin_memory: 64MiB, call_timeout: 10s }
