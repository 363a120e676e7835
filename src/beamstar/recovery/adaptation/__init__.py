"""Adapting the n-gram model to known texts, for each bag."""
