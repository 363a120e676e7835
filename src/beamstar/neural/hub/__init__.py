"""A Hugging Face model's files, read without torch or transformers."""
