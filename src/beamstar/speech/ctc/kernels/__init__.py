"""The compiled part of the CTC search. `frames.py` explains it."""
