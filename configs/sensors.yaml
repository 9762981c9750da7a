# Noisy machine sensors, whose faults are small shifts that last.
# Best fitted on a healthy stretch and then run with --frozen.
detector:
  control_chart: {alpha: 0.15}
threshold:
  score: 3.5  # sensitive: on pure noise, each sensor crosses it once in about 2,000 records
