name: fenced
store:
  url: ${STORE_URL}
plugin:
  use: ../../probe/probe.wasm
  config: { fenced: 'http://${ENDPOINT}/', hosts: ['${ENDPOINT}'], key: [value.id], version: [value.v] }
allow: { hosts: ['${ENDPOINT}'] }
