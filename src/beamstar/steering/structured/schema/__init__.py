"""JSON Schema: a grammar that loses no valid value, and a check for what it lets through."""
