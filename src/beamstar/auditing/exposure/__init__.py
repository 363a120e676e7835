"""The names, numbers, dates, addresses and watched terms that an index shows."""
