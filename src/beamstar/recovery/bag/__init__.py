"""Reading a bag of words: its tokens, its stop words and its hidden length."""
