name: every-key.webhook
source:
  brokers: ${KAFKA_BROKERS}
  topic_pattern: ${TOPIC}.*
  start: 2026-03-01T10:00:00Z
  format: protobuf
  schema_registry: { url: 'http://${ENDPOINT}', token: example }
store:
  url: ${STORE_URL}
plugin:
  use: ../webhook.wasm
  config:
    url: http://${ENDPOINT}/events
    method: PUT
    headers: { Authorization: Bearer example }
    timeout: 5s
    key: [key]
    version: [offset]
    id: value.event_id
    mode: every
allow: { tables: [], hosts: ['${ENDPOINT}'], raw_sql: false }
http: { ca: '${CA}', certificate: '${CERTIFICATE}', key: '${KEY}' }
