"""A batch in, results out. It knows no file, flag or terminal."""
