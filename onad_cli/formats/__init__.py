"""Bytes to records, and records back to bytes."""
