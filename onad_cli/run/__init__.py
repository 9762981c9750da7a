"""The one loop that reads, scores and writes, and its parts."""
