limits:
  buffer: 64MiB
