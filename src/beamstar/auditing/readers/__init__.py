"""Readers of the files that indexes are kept in. `opening.open_index` picks one."""
