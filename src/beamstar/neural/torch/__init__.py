"""The torch engine: a Hugging Face model's own forward pass, on its own device."""
