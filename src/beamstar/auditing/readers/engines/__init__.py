"""The indexes of search engines."""
