"""The fast engine's compiled loops. `executor.py` runs a list of them as one forward pass."""
