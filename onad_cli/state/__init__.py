"""What a model remembers, and how it reaches the disk."""
