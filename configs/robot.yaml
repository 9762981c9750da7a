# A robot arm with joint positions q and torques: a collision shows as a sudden jerk.
input:
  features: [q, torque]
transformers:
  - derivatives: {columns: q, order: 3}
  - joint_power: {torque: torque, velocity: "q.*.velocity"}
detector: crowd
