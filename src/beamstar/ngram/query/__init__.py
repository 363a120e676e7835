"""Scoring words and sentences with an n-gram model."""
