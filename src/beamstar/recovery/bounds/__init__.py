"""Upper bounds on, and estimates of, what the rest of a document can score."""
