name: orders
plugin:
  config:
    header: Accept: text/plain
