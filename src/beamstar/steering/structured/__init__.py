"""Structured output: what `regex`, `json_schema` and `grammar` share."""
