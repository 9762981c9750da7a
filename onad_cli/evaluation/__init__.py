"""Quality figures and threshold search on labelled scores."""
