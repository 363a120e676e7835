"""Plumbing that every layer shares: one of each. Nothing here knows a model or a search."""
