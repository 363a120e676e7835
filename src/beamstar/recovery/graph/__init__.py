"""A bag compiled for search: an automaton, counters to use up, and the graph of pairs."""
