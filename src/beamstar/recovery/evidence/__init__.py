"""Recovery from all that an index tells: words, n-grams, stored order, and words to choose from."""
