"""Recovery with a causal neural model."""
