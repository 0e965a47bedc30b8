name: every-key.redis
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC}']
store:
  url: ${STORE_URL}
plugin:
  use: ../table.wasm
  config: { table: t, key: [value.id], version: [value.v] }
allow: { tables: [t], redis: ['cache.example:6379'] }
redis:
  username: keylane
  password: secret
  ca: ${CA}
  certificate: ${CERTIFICATE}
  key: ${KEY}
