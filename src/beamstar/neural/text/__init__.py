"""Between text and the tokens of a Hugging Face model. Nothing here imports transformers."""
