"""Sampling orderings of a bag, and what the samples agree on."""
