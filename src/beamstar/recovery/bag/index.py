"""Bags as users give them, and the index that a text gives."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from numbers import Real
from typing import TypeAlias

from beamstar.errors import BeamstarError
from beamstar.ngram.text import fold
from beamstar.recovery.options import MAX_WORDS, Kind

Bag: TypeAlias = str | Iterable[str] | Iterable[Sequence[str]]
"""A line of words, the words, or a mapping to their counts.

A pair is `"first second"` or a tuple.
"""
WordPair: TypeAlias = tuple[str, str]

_JSON_OBJECT = re.compile(r'\s*\{\s*("[^"\s]|\}\s*$|""\s*:)')


def parse_line(line: str) -> Bag:
    """A line of input: a JSON object of counts, or else words."""
    if not _JSON_OBJECT.match(line):
        return line
    try:
        entries = json.loads(line, object_pairs_hook=list)
    except (ValueError, RecursionError) as error:
        raise BeamstarError(f"this starts as a JSON object of counts, but: {error}") from error
    counts: Counter[str] = Counter()
    for key, count in entries:
        counts[key] += _whole(key, count)
    return counts


def word_counts(bag: Bag, split: Callable[[str], list[str]], *, presence: bool) -> Counter[str]:
    """The words of `bag`. `split` cuts a line into tokens; `presence` counts each word once."""
    if isinstance(bag, str):
        if not presence:
            check_size(len(bag.split()))
        bag = split(bag)
    counts: Counter[str] = Counter()
    for key, count in _entries(bag):
        parts = _parts(key)
        if len(parts) != 1:
            hint = "; for pairs, the kind is bigrams" if len(parts) == 2 else ""
            raise BeamstarError(f"{key!r} is not one word{hint}")
        counts[parts[0]] = 1 if presence else counts[parts[0]] + count
    check_size(counts.total())
    return counts


def pair_counts(bag: Bag) -> Counter[WordPair]:
    """The pairs of `bag`. A line of words is read two words at a time."""
    if isinstance(bag, str):
        words = bag.split()
        if len(words) % 2:
            raise BeamstarError(
                f"{words[-1]!r} is not a pair: a line of bigrams is read two words at a time"
            )
        bag = list(zip(words[::2], words[1::2], strict=True))
    counts: Counter[WordPair] = Counter()
    for key, count in _entries(bag):
        parts = _parts(key)
        if len(parts) != 2:
            raise BeamstarError(f"{key!r} is not a pair: write two words with a space between")
        counts[parts[0], parts[1]] += count
    check_size(counts.total() + 1)
    return counts


def index_of(tokens: Sequence[str], kind: Kind, stop_words: Collection[str] = ()) -> Counter[str]:
    """The index of a document. `stop_words` are folded."""
    if kind == "bigrams":
        return Counter(map(" ".join, pairwise(tokens)))
    if kind == "stopwords":
        return Counter(token for token in tokens if fold(token) not in stop_words)
    return Counter(set(tokens) if kind == "indicator" else tokens)


def check_size(words: int) -> None:
    """Refuse a document past the limit."""
    if words > MAX_WORDS:
        raise BeamstarError(f"the bag has {words:,} words, and the limit is {MAX_WORDS:,}")


def _entries(bag: Bag) -> Iterable[tuple[object, int]]:
    if items := getattr(bag, "items", None):  # A mapping, or a pandas Series.
        return [(key, whole) for key, count in items() if (whole := _whole(key, count))]
    if isinstance(bag, bytes) or not isinstance(bag, Iterable):
        raise BeamstarError(f"a bag is a string, words or counts, not {type(bag).__name__}")
    return ((key, 1) for key in bag)


def _whole(key: object, count: object) -> int:
    if isinstance(count, bool) or not isinstance(count, Real) or count < 0 or count % 1 != 0:
        raise BeamstarError(f"the count of {key!r} is {count!r}, not a whole number of 0 or more")
    return int(count)  # type: ignore[call-overload]


def _parts(key: object) -> list[str]:
    texts = key if isinstance(key, tuple | list) else [key]
    if not all(isinstance(text, str) for text in texts):
        raise BeamstarError(f"{key!r} is not text")
    return [part for text in texts for part in str(text).split()]
