"""The files that n-gram models are kept in."""
