"""Bytes from and to the disk: sources, rotation, sinks and the journal."""
