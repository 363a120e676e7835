"""Showing how much text a bag-of-words index gives away."""
