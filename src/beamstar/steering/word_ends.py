"""Where a word may end: the one definition, for boosts and language models in every decoder.

A text is a row of *units*. A unit is a run of letters and digits, one mark, or one character of a
script that is written without spaces. A word may end wherever a unit does:

    "well-known cat's?"    well  -  known  cat  '  s  ?
    "去北京"                去  北  京

A boosted phrase counts where its units stand in a row. A language model reads the text between two
spaces from the left, and each time takes the longest row of units that it knows as a word. A unit
that starts no such row is an unknown word, unless it is punctuation, which is passed over.
"""

import unicodedata
from functools import cache
from typing import TYPE_CHECKING

from beamstar.search.tokenizer import LETTER, is_letter

if TYPE_CHECKING:
    import regex

SENTENCE_ENDS = frozenset(".?!。？！")


@cache
def _unit() -> "regex.Pattern[str]":
    import regex  # Slow to import.

    return regex.compile(rf"{LETTER}+|\S", regex.V1)


def units_of(text: str) -> list[str]:
    return [text] if text.isascii() and text.isalnum() else _unit().findall(text)


def spaced_units(piece: str) -> str:
    """A part of a text, with a space wherever a word may end, whatever stands beside it."""
    before, after = (" " * (end != "" and not is_letter(end)) for end in (piece[:1], piece[-1:]))
    return before + " ".join(units_of(piece)) + after


def is_mark(character: str) -> bool:
    """Whether a character is no part of a word in any script."""
    return unicodedata.category(character)[0] not in "LNM"


def is_unspaced(character: str) -> bool:
    """Whether a character is of a script that is written without spaces."""
    return not is_mark(character) and not is_letter(character)


def is_punctuation(unit: str) -> bool:
    return unicodedata.category(unit[0])[0] == "P"
