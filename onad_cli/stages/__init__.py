"""The contract that transformers and detectors implement."""
