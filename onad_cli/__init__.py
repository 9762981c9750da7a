"""Online anomaly detection for streams of records."""

__version__ = "0.1.0"
