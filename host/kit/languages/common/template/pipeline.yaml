name: "{{name}}"
source:
  brokers: ${KAFKA_BROKERS}
  topics: ['${TOPIC:-ledger-entries}']
store:
  url: ${MYSQL_URL}
plugin:
  use: plugin.wasm
allow:
  tables: [ledger]
