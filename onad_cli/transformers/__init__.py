"""Stages that turn columns into other columns, one a file."""
