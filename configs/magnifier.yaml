# The model of the Magnifier library: a normal for each feature, in raw units.
# A record is an anomaly when the product of its densities is below the threshold.
detector:
  gaussian: {memory: 1e15}  # it never forgets
threshold:
  density: 0.01
