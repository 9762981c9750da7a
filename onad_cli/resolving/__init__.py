"""Filling in what a config leaves open, from the data."""
