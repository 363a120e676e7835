"""The generators behind scripts/write_reference.py, one for each page."""
