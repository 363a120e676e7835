"""Studying a search on a development set: `diagnose` and `tune`."""
