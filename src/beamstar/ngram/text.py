"""Tokenizers and case folding."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Literal, TypeAlias

from beamstar.ngram.abbreviations import ENGLISH

if TYPE_CHECKING:
    import regex

TokenizerName: TypeAlias = Literal["words", "whitespace"]

MARKERS = ("<unk>", "<s>", "</s>")
"""The words with ids 0, 1 and 2."""

_APOSTROPHES = str.maketrans("’‘ʼ", "'''")
_PIECE = re.compile(r"[^ \t\n\r\f\v]+")

LETTER = r"[\p{L}\p{N}]"
_RUN = rf"{LETTER}[\p{{L}}\p{{N}}\p{{M}}\p{{Cf}}]*"
_JOINER = r"(?:['’‘\-‐‑._@&·]|(?<=\d)[,:/](?=\d))"
_ANY_CASE = "|".join(re.escape(word) for word in ENGLISH if word.islower())
_CAPITALIZED = "|".join(word for word in ENGLISH if not word.islower())
ABBREVIATION = rf"(?:(?:\p{{L}}\.){{2,}}|(?!I)\p{{Lu}}\.|(?:{_CAPITALIZED})\.|(?i:{_ANY_CASE})\.)"
_TOKEN = rf"""(?x)
    <unk> | </?s>
  | https?://\S*[\p{{L}}\p{{N}}/]
  | {ABBREVIATION}(?![\p{{L}}\p{{N}}\p{{M}}.]|{_JOINER}{LETTER})
  | {_RUN}(?:\.?{_JOINER}(?<!\.\.){_RUN})*
  | \.{{2,}} | -{{2,}}
  | \X
"""


@cache
def _compiled(pattern: str) -> "regex.Pattern[str]":
    import regex  # Slow to import, and plain words need none of it.

    return regex.compile(pattern)


def split_whitespace(text: str) -> list[str]:
    """Split at ASCII white space, as KenLM does."""
    return _PIECE.findall(text)


def split_words(text: str) -> list[str]:
    """Split prose into words, numbers and marks. No character but white space is lost."""
    tokens = []
    for piece in text.split():
        if piece.isalpha():
            tokens.append(piece)
        else:
            tokens += _compiled(_TOKEN).findall(piece)
    return tokens


TOKENIZERS: dict[str, Callable[[str], list[str]]] = {
    "words": split_words,
    "whitespace": split_whitespace,
}


def normalize(token: str) -> str:
    """`token` in NFC, with straight apostrophes."""
    if token.isascii():
        return token
    return unicodedata.normalize("NFC", token).translate(_APOSTROPHES)


def fold(token: str) -> str:
    """`token` in NFC and lower case, with straight apostrophes."""
    return normalize(token.lower())


def is_punctuation(token: str) -> bool:
    """Whether `token` is made of punctuation marks alone."""
    return bool(token) and all(unicodedata.category(char)[0] == "P" for char in token)


def encode(text: str) -> bytes:
    """UTF-8, in which even a lone surrogate has a spelling."""
    return text.encode("utf-8", "surrogatepass")
