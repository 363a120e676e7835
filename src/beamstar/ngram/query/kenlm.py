"""Scoring from the bytes of a KenLM binary, in place. `formats/kenlm.py` finds where its parts lie.

A probing file keeps only a hash of each n-gram, so it cannot be turned into our trie. Both of
KenLM's layouts are searched from the last word backwards: "c", then "b c", then "a b c". A *place*
is the number of an n-gram's record in its level.

A context is a row of `order` numbers, like that of `word_scorer.py`: the history's length, and then
its words from the last back, as KenLM numbers them. Words that can affect no score are left out.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beamstar._support.intrinsics import load_eight
from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.ngram.arrays import Bytes, Floats, Ints
from beamstar.ngram.query.scores import ScoredBatch

LOG_TEN = math.log(10)
ABSENT = -1
WIDEST_FIELD = 57
"""Bits. So many can be read from any bit on with one load."""

_SIGN, _EMPTY = 1 << 31, np.uint64(0)
_KEY_FACTOR, _WORD_FACTOR = np.uint64(8978948897894561157), np.uint64(17894857484156487943)

LEVEL = np.dtype(
    (
        np.record,
        [
            (name, np.int64)
            for name in (
                "start",  # Of the records, in bytes.
                "records",  # How many: n-grams, or the buckets of a hash table.
                "bits",  # Of one record. Each field below is so many bits in, and so many wide.
                "word_bits",
                *("prob", "prob_bits", "prob_table"),  # A table of floats, or 0 if not quantised.
                *("backoff", "backoff_bits", "backoff_table"),
                *("link", "link_bits"),  # The place of the first n-gram with one more word before.
                *("high_links", "high_link_count"),  # Where each value of a link's top bits starts.
            )
        ],
    )
)
Level: TypeAlias = np.record
"""A record of the type `LEVEL`."""


class KenlmTables(NamedTuple):
    data: Bytes
    levels: NDArray[np.void]  # [order] of `LEVEL`
    ids: NDArray[np.int64]  # KenLM's number for each of our word ids.
    is_trie: bool


@lean
def field(data: Bytes, level: Level, place: int, offset: int, width: int) -> int:
    """Some bits of a record."""
    bit = place * level.bits + offset
    window = load_eight(data, level.start + (bit >> 3)) >> np.uint64(bit & 7)
    return as_int(window & np.uint64((1 << width) - 1))


@lean
def _float_bits(data: Bytes, table: int, value: int) -> int:
    return as_int(load_eight(data, table + 4 * value) & np.uint64(0xFFFFFFFF)) if table else value


@lean
def _as_float(bits: int) -> float:
    return float(np.uint32(bits).view(np.float32))


@lean
def log10_prob(data: Bytes, level: Level, place: int) -> float:
    """A score is never positive, so its sign bit is left out, or used for something else."""
    value = field(data, level, place, level.prob, level.prob_bits)
    return _as_float(_float_bits(data, level.prob_table, value) | _SIGN)


@lean
def _backoff_bits(data: Bytes, level: Level, place: int) -> int:
    """Those of -0.0 say that the n-gram is the history of no longer one."""
    value = field(data, level, place, level.backoff, level.backoff_bits)
    return _float_bits(data, level.backoff_table, value)


@lean
def log10_backoff(data: Bytes, level: Level, place: int) -> float:
    return _as_float(_backoff_bits(data, level, place))


@lean
def link(data: Bytes, level: Level, place: int) -> int:
    """In a trie, where the n-grams start that put a word before this one."""
    low, high = as_int(0), level.high_link_count
    while high - low > 1:
        middle = (low + high) >> 1
        if as_int(load_eight(data, level.high_links + 8 * middle)) <= place:
            low = middle
        else:
            high = middle
    return low << level.link_bits | field(data, level, place, level.link, level.link_bits)


@lean
def key_at(data: Bytes, level: Level, place: int) -> np.uint64:
    """In a hash table. An empty bucket's is 0."""
    return load_eight(data, level.start + place * (level.bits >> 3))


@lean
def find_key(data: Bytes, level: Level, key: np.uint64) -> int:
    place = as_int(key % np.uint64(level.records))
    for _ in range(level.records):
        found = key_at(data, level, place)
        if found == _EMPTY:
            break
        if found == key:
            return place
        place = place + 1 if place + 1 < level.records else 0
    return ABSENT


@lean_kernel
def _with_word_before(tables: KenlmTables, length: int, place: int, word: int) -> int:
    """The place of the n-gram that puts `word` before one of `length` words."""
    data, level, longer = tables.data, tables.levels[length - 1], tables.levels[length]
    if not tables.is_trie:
        key = key_at(data, level, place) if length > 1 else np.uint64(place)
        return find_key(data, longer, key * _KEY_FACTOR ^ np.uint64(word + 1) * _WORD_FACTOR)
    start, stop = link(data, level, place), min(link(data, level, place + 1), longer.records)
    while start < stop:
        middle = (start + stop) >> 1
        found = field(data, longer, middle, as_int(0), longer.word_bits)
        if found == word:
            return middle
        start, stop = (middle + 1, stop) if found < word else (start, middle)
    return ABSENT


@lean_kernel
def score_word(tables: KenlmTables, before: Ints, word: int, after: Ints) -> tuple[float, int]:
    """The score of one of our word ids, and the length of the n-gram that gave it.

    The next context goes to `after`, which may be `before`.
    """
    data, levels, order = tables.data, tables.levels, len(tables.levels)
    history, place, length, kept = before[0], tables.ids[word], as_int(1), 0
    while True:
        if length < order and _backoff_bits(data, levels[length - 1], place) != _SIGN:
            kept = length
        if length > history:
            break
        longer = _with_word_before(tables, length, place, before[length])
        if longer == ABSENT:
            break
        place, length = longer, length + 1
    score, place = log10_prob(data, levels[length - 1], place), before[1]
    for used in range(1, history + 1 if length <= history else 0):
        if used > 1:
            place = _with_word_before(tables, used - 1, place, before[used])
        if place == ABSENT:
            break
        if used >= length:
            score += log10_backoff(data, levels[used - 1], place)
    for column in range(order - 1, 1, -1):
        after[column] = before[column - 1] if column <= kept else ABSENT
    after[0], after[1] = kept, tables.ids[word] if kept else ABSENT
    return score * LOG_TEN, length


def empty_context(tables: KenlmTables) -> Ints:
    """The context of no history at all."""
    return np.array([0, *[ABSENT] * (len(tables.levels) - 1)], np.int64)


@lean_kernel
def score_sentences(tables: KenlmTables, scores: ScoredBatch, context: Ints) -> None:
    """Fill in the scores and orders. A sentence's `<s>` keeps its zeros."""
    for sentence in range(len(scores.starts) - 1):
        start, context[0] = scores.starts[sentence], 0
        score_word(tables, context, as_int(scores.ids[start]), context)
        for place in range(start + 1, scores.starts[sentence + 1]):
            found = score_word(tables, context, as_int(scores.ids[place]), context)
            scores.log_probs[place], scores.orders[place] = found


@lean_kernel
def score_each_word(tables: KenlmTables, context: Ints, row: Floats, scratch: Ints) -> None:
    for word in range(len(row)):
        row[word] = score_word(tables, context, word, scratch)[0]
