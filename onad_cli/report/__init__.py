"""Views for people and monitoring systems."""
