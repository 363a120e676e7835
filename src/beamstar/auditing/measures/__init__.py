"""How much an index gives away."""
