"""Logs, and the tables that system tools print."""
