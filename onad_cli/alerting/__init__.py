"""From scores to probabilities, anomalies, alerts and reasons."""
