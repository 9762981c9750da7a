"""Bytes to records, and records to batches."""
