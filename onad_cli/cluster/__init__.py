"""Scoring history on many machines: split by key, score each part, join the states."""
