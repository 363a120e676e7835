"""Undoing what an analyzer did to the words: stemming, hashing, or cutting them into subwords."""
