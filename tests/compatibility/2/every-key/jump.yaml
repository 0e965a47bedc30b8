name: every-key.jump
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC}']
store:
  url: ${STORE_URL}
plugin:
  use: ../table.wasm
  config: { table: t, key: [value.id], version: [value.v] }
allow: { tables: [t] }
errors: { max_version_jump: 1000000 }
