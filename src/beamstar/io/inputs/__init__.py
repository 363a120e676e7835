"""Texts, lists and tables in the forms in which people save them."""
