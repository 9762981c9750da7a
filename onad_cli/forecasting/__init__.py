"""The parts of the `forecast` detector, each for one column of one key."""
