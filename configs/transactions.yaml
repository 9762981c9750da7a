# Payments and other independent records, with amounts and categories.
# A label field, such as is_fraud, is never a feature; name it with --label to fit or evaluate.
transformers:
  - log  # amounts and distances have long tails
detector:
  ensemble:
    members: [crowd, rarity]
threshold:
  cooldown: 0  # each record is an incident of its own
