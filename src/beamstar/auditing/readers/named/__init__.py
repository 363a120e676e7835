"""Indexes that name their words."""
