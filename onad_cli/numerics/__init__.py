"""Numerical building blocks that every stage shares."""
