# Web requests: unusual methods, paths, statuses, clients and sizes.
input:
  categories: ["*status*"]  # a code, not a quantity
transformers:
  - log
detector:
  ensemble:
    members: [rarity, gaussian]
