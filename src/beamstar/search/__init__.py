"""Searches over any scorer. Nothing here knows a model."""
