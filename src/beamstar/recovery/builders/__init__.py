"""From each kind of index to the problem that the searches solve, and back to text."""
