"""Hugging Face models as Scorers. Torch is imported only for a model that needs it."""
