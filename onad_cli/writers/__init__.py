"""Scored records and features as bytes."""
