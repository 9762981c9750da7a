# Plain lines, each a record: new kinds of message, and floods of known ones.
# With no config, a log's time, level and stack traces are read too.
input:
  format: lines
detector: auto
