"""What a recipient can work out about an index before any search."""
