"""The kinds of constraint, one a file.

A file is named for its keyword of `constrain`, and has `build(value, speller) -> list[Rule]`, which
checks the keyword's value. To add a constraint, write such a file, and add the keyword to the
signature of `constrain`: that line registers it. `no_repeat.py` is the shortest to copy.
"""
