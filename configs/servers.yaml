# A fleet's metrics: one model for each host, and at most one alert in half an hour.
# For another key field, add --group-by NAME.
input:
  group_by: [host]
detector: auto
threshold:
  cooldown: 30m
