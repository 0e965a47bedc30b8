name: every
store:
  url: ${STORE_URL}
  keep_receipts: 3650d
plugin:
  use: table.wasm
  config: { table: events, key: [value.id], version: [value.v], mode: every, write: append }
allow: { tables: [events] }
