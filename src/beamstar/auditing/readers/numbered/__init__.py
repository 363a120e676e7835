"""Indexes that hold word ids, and need a vocabulary."""
