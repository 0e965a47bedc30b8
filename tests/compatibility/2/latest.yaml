name: latest
store:
  url: ${STORE_URL}
  keep_receipts: 3650d
plugin:
  use: table.wasm
  config: { table: profiles, key: [value.id], version: [value.v] }
allow: { tables: [profiles] }
