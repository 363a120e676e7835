"""Bags as users give them, and the index that a text gives."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from numbers import Real
from typing import NamedTuple, TypeAlias

from beamstar.errors import BeamstarError
from beamstar.ngram.text import fold
from beamstar.recovery.options import MAX_WORDS, Kind

Bag: TypeAlias = str | Iterable[str] | Iterable[Sequence[str]]
"""A line of words, the words, or a mapping to their counts.

A pair is `"first second"` or a tuple.
"""
WordPair: TypeAlias = tuple[str, str]

_JSON_OBJECT = re.compile(r'\s*\{\s*("[^"\s]|\}\s*$|""\s*:)')
_NUMBERING = re.compile(r"\s*(\d\d?[.)]|[a-z]\))\s+(?=\w)")
_WORKSHEET_MARKS = "/|"
_LONGEST_CHUNK = 6  # In words. A line with a longer part is not taken for a worksheet's.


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


class WordBag(NamedTuple):
    """A bag of single words, as it was read."""

    counts: Counter[str]  # of every token, those in chunks too
    chunks: list[tuple[str, ...]]  # every entry, if any has several tokens or a separator cut them
    notes: list[str]


def read_words(
    bag: Bag, split: Callable[[str], list[str]], separator: str | None, *, presence: bool
) -> WordBag:
    """The words of `bag`. `split` cuts a line into tokens; `presence` counts each entry once."""
    entries: Counter[tuple[str, ...]] = Counter()
    chunks, notes = list[str](), list[str]()
    if isinstance(bag, str):
        if not presence and separator is None:
            check_size(len(bag.split()))
        chunks = _worksheet_chunks(bag, notes) if separator is None else bag.split(separator)
        if len(chunks) > 2 and (number := _NUMBERING.match(chunks[0])):
            chunks[0] = chunks[0][number.end() :]
            notes.append(f"{number[1]!r} was taken to number the line, and left out")
        parts = map(split, chunks) if chunks else [[token] for token in split(bag)]
        entries.update(tuple(tokens) for tokens in parts if tokens)
    else:
        for key, count in _entries(bag):
            if not (tokens := _parts(key)) or (not isinstance(key, str) and len(tokens) > 1):
                hint = "; for pairs, the kind is bigrams" if len(tokens) == 2 else ""
                raise BeamstarError(f"{key!r} is not a word or a phrase{hint}")
            entries[tuple(tokens)] += count
        if entries and all(len(entry) == 2 for entry in entries):
            notes.append("each entry was kept whole; for overlapping pairs, the kind is bigrams")
    if presence:
        entries = Counter(entries.keys())
    check_size(sum(len(entry) * count for entry, count in entries.items()))
    has_chunks = separator is not None or chunks or any(len(entry) > 1 for entry in entries)
    counts = Counter(token for entry in entries.elements() for token in entry)
    return WordBag(counts, sorted(entries.elements()) if has_chunks else [], notes)


def _worksheet_chunks(line: str, notes: list[str]) -> list[str]:
    """The chunks of a line such as `you / Where / do / live`, or none. It adds to `notes`."""
    for mark in _WORKSHEET_MARKS:
        if line.count(mark) < 2:
            continue
        chunks = re.split(rf"\s[{mark}]|[{mark}]\s", line.strip().removesuffix(mark))
        if len(chunks) > 2 and all(0 < len(each.split()) <= _LONGEST_CHUNK for each in chunks):
            notes.append(f"each {mark} was taken to separate chunks, as with --chunks '{mark}'")
            return chunks
        if all(len(each.split()) <= _LONGEST_CHUNK for each in line.split(mark)):
            notes.append(f"if each {mark} separates two chunks, give --chunks '{mark}'")
    return []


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
    if type(count) is int and count >= 0:
        return count
    if isinstance(count, bool) or not isinstance(count, Real) or count < 0 or count % 1 != 0:
        raise BeamstarError(f"the count of {key!r} is {count!r}, not a whole number of 0 or more")
    return int(count)  # type: ignore[call-overload]


def _parts(key: object) -> list[str]:
    if isinstance(key, str):
        return str(key).split()
    texts = key if isinstance(key, tuple | list) else [key]
    if not all(isinstance(text, str) for text in texts):
        raise BeamstarError(f"{key!r} is not text")
    return [part for text in texts for part in str(text).split()]
