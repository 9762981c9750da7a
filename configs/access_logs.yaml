# Web requests, raw or as JSON or CSV: new paths and methods, storms of one status, and odd sizes.
input:
  categories: ["*status*"]  # a code, not a quantity
detector: auto
