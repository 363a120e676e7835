"""The compiled searches over a bag."""
