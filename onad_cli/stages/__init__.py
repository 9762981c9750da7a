"""The contract that transformers and detectors implement, and their registry."""
