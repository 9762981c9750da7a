"""Records to other records, before any is scored."""
