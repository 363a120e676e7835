"""The fast engine: a transformer forward pass built for search. See docs/fast-engine.md."""
