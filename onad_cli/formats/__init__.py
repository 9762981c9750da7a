"""Bytes to records, and scored records to bytes."""
