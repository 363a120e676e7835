"""Memory-bounded A* over any Scorer."""
