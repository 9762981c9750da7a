"""YAML to typed, validated settings."""
