"""The kinds of constraint, one a file."""
