name: changes
source:
  format: debezium
store:
  url: ${STORE_URL}
plugin:
  use: table.wasm
  config: { table: replica, key: [value.id], version: [source.position] }
allow: { tables: [replica] }
