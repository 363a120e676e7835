"""Hugging Face models as Scorers. Only `beamstar.load_model` imports this, and with it torch."""
