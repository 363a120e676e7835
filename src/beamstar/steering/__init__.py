"""Scorers that are made from other Scorers: constraints and fusion."""
