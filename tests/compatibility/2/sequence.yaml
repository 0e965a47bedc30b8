name: sequence
store:
  url: ${STORE_URL}
  keep_receipts: 3650d
plugin:
  use: table.wasm
  config: { table: steps, key: [value.id], version: [value.v], mode: sequence, write: append }
allow: { tables: [steps] }
