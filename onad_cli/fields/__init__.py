"""Which field is the time, a key, the label or a feature; records to a batch."""
