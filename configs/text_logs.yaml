# Plain log lines with words that the log does not usually have.
input:
  format: lines
transformers:
  - tokenize: {mask_digits: true, mask_ids: true}
detector:
  rarity: {capacity: 8192}
