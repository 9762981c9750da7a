"""What every layer shares: errors, limits, text, batches and results."""
