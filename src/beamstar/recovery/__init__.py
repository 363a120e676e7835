"""Recovering text from a bag of words."""
