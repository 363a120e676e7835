"""The form in which every reader returns an index."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

Tokenize: TypeAlias = Callable[[str], list[str]]

_WHOLE = re.compile(r"[0-9]{1,18}")


class IndexedDocument(NamedTuple):
    """One row of an index, with its entries in the order in which they are stored."""

    id: int | str
    terms: Sequence[str] = ()
    values: Sequence[float] = ()
    problem: str | None = None  # Why it could not be read.
    shuffled: bool = False  # Whether its entries are not sorted by column.
    is_sequence: bool = False  # Whether `terms` are its tokens, in the order of the text.
    length: int | None = None  # Its number of tokens, where the index stores it.
    positions: Sequence[int] | None = None  # Of a sequence's terms, from 0, if not 0, 1, 2...


class Passage(NamedTuple):
    """Something in an index's file that is not an entry of a document. It is searched too."""

    where: str  # Such as "the column 'author'".
    text: str
    form: Literal["text", "term", "raw", "key"] = "text"
    """A `term` is spelled as the index's own are. `raw` text has the format's own keywords among
    its words, and a `key` numbers a row, so these are searched only for watched terms."""


class Hashing(NamedTuple):
    """The settings of scikit-learn's `HashingVectorizer`. None means that one is inferred."""

    buckets: int
    lowercase: bool | None = None
    longest: int | None = None  # The most words in an n-gram.
    shortest: int = 1


class HashedColumns(Sequence[str]):
    """Stands in for the vocabulary of an index that has none. Column 7 is `#7`."""

    def __init__(self, size: int) -> None:
        self._columns = range(size)

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, column: int) -> str:  # type: ignore[override]
        return f"#{self._columns[column]}"


@dataclass
class Index:
    """A source of documents, and what is known about how they were made.

    Where a setting is None, the audit infers it.
    """

    name: str
    format: str
    documents: Callable[[], Iterator[IndexedDocument]]  # Each call starts from the first.
    notes: list[str] = field(default_factory=list)
    _: KW_ONLY
    id_column: str | None = None
    left_out: list[str] = field(default_factory=list)  # Parts of the file that are not documents.
    passages: list[Callable[[], Iterable[Passage]]] = field(default_factory=list)
    # Terms that the file lists, perhaps in no document. Reading `documents` may add to them.
    words: set[str] = field(default_factory=set)
    unread: list[str] = field(default_factory=list)  # Why some of the file cannot be searched.
    holds_text: str | None = None  # Says where the file keeps the texts themselves, if it does.
    understated: list[str] = field(default_factory=list)  # What else a recipient may get from it.
    has_order: bool = False  # Whether some part keeps positions, even if no document shows them.
    lacks_empty: bool = False  # Whether a document without words has no row.
    listed: Sequence[str] = ()  # The vocabulary in its stored order, if not sorted by column.
    idf: Mapping[str, float] | None = None
    is_sublinear: bool | None = None
    binary: bool | None = None
    has_pairs: bool | None = None
    stop_words: frozenset[str] | None = None
    stemmer: str | None = None
    hashing: Hashing | None = None
    tokenize: Tokenize | None = None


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


def ordered_document(id: int | str, placed: Iterable[tuple[int, str]]) -> IndexedDocument:
    """The document that has these terms at these positions, which count from 0."""
    entries = sorted(placed)
    positions, terms = [position for position, _ in entries], [term for _, term in entries]
    is_plain = positions == list(range(len(terms)))
    return IndexedDocument(
        id, terms, [1.0] * len(terms), is_sequence=True, positions=None if is_plain else positions
    )


def to_whole(text: str) -> int | None:
    return int(text) if _WHOLE.fullmatch(text) else None


def to_number(text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def quote(text: str) -> str:
    """A file's own text, for a message. `figures_only` cuts a message where this starts."""
    return repr(text if len(text) <= 40 else f"{text[:40]}...")
