"""Stages that turn a row into a score, one a file."""
