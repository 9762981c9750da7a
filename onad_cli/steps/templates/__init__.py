"""Kinds of message: the words that stay the same, with `<*>` for those that vary."""
