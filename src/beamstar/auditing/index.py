"""An index as any reader hands it over."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, TypeAlias

Tokenizer: TypeAlias = Callable[[str], list[str]]

_WHOLE = re.compile(r"[0-9]{1,18}")


class IndexedDocument(NamedTuple):
    """One row of an index, with its entries in the order in which they are stored."""

    id: int | str
    terms: Sequence[str] = ()
    values: Sequence[float] = ()
    problem: str | None = None  # Why it could not be read.
    shuffled: bool = False  # Whether its entries stand out of their columns' order.


@dataclass
class Index:
    """A source of documents, and what is known about how they were made."""

    name: str
    format: str
    documents: Callable[[], Iterator[IndexedDocument]]  # Each call starts from the first.
    notes: list[str] = field(default_factory=list)
    idf: dict[str, float] | None = None
    binary: bool | None = None  # None where it must be inferred,
    has_pairs: bool | None = None  # and so for these.
    stop_words: frozenset[str] | None = None
    tokenize: Tokenizer | None = None


def numbered_document(
    id: int, words: Sequence[str], columns: Sequence[int], values: Sequence[float]
) -> IndexedDocument:
    """The document with these entries of a matrix, whose columns count from 0."""
    if columns and not 0 <= min(columns) <= max(columns) < len(words):
        return IndexedDocument(
            id, problem=f"it has a word id outside the vocabulary of {len(words):,}"
        )
    shuffled = any(left > right for left, right in pairwise(columns))
    return IndexedDocument(id, [words[column] for column in columns], values, shuffled=shuffled)


def to_whole(text: str) -> int | None:
    return int(text) if _WHOLE.fullmatch(text) else None


def to_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def quote(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}...")
