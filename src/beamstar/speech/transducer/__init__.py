"""Parakeet on the fast engine, and beam search for transducers. See docs/methods/transducer.md."""
