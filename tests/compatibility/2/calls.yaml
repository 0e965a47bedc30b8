name: calls
store:
  url: ${STORE_URL}
  keep_receipts: 3650d
plugin:
  use: webhook.wasm
  config: { url: 'http://${ENDPOINT}/', key: [value.id, value.kind], version: [value.at as timestamp] }
allow: { hosts: ['${ENDPOINT}'] }
