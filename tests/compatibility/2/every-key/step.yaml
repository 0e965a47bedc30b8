name: every-key.step
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC}']
store:
  url: ${STORE_URL}
transform:
  - use: ../step.wasm
    config: { tag: seen }
plugin:
  use: ../table.wasm
  config: { table: t, key: [value.id], version: [value.v] }
allow: { tables: [t] }
