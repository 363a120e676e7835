"""Finding damage in a KenLM binary. It has no checksum, but most of its bytes must agree."""

import math

import numpy as np
from numpy.typing import NDArray

from beamstar._support.intrinsics import load_eight
from beamstar._support.jit import as_int, lean_kernel
from beamstar.ngram.arrays import Bytes
from beamstar.ngram.query.kenlm import (
    KenlmTables,
    field,
    find_key,
    key_at,
    link,
    log10_backoff,
    log10_prob,
)

_MURMUR, _SHIFT = np.uint64(0xC6A4A7935BD1E995), np.uint64(47)


@lean_kernel
def hash_words(text: Bytes, ends: NDArray[np.int64], hashes: NDArray[np.uint64]) -> None:
    """MurmurHash64A, with the seed 0, of words that each end in a zero byte. `text` is padded."""
    start = as_int(0)
    for word in range(len(ends)):
        value = np.uint64(ends[word] - start) * _MURMUR
        while ends[word] - start >= 8:
            block = load_eight(text, start) * _MURMUR
            value, start = (value ^ (block ^ block >> _SHIFT) * _MURMUR) * _MURMUR, start + 8
        rest = ends[word] - start
        if rest:
            value = (value ^ load_eight(text, start) & np.uint64((1 << 8 * rest) - 1)) * _MURMUR
        value = (value ^ value >> _SHIFT) * _MURMUR
        hashes[word], start = value ^ value >> _SHIFT, ends[word] + 1


@lean_kernel
def survey(tables: KenlmTables, depth: int) -> tuple[int, float]:
    """How many n-grams a level holds, and its highest backoff, in base 10.

    The count is -1 if a score is not a number, or if a search would miss an n-gram.
    """
    data, level = tables.data, tables.levels[depth]
    count, highest = 0, 0.0
    for place in range(level.records):
        if depth and not tables.is_trie:
            key = key_at(data, level, place)
            if key == np.uint64(0):
                continue
            if find_key(data, level, key) < 0:
                return -1, highest
        backoff = log10_backoff(data, level, place)
        if math.isnan(log10_prob(data, level, place)) or not backoff < math.inf:
            return -1, highest
        count, highest = count + 1, max(highest, backoff)
    return count, highest


@lean_kernel
def links_are_sound(tables: KenlmTables, depth: int) -> bool:
    """Whether a trie's level leads to each n-gram of the next once, in the order of their words."""
    data, level, longer = tables.data, tables.levels[depth], tables.levels[depth + 1]
    reached = as_int(0)
    for place in range(level.records):
        stop, last = link(data, level, place + 1), -1
        if link(data, level, place) != reached or not reached <= stop <= longer.records:
            return False
        for child in range(reached, stop):
            word = field(data, longer, child, as_int(0), longer.word_bits)
            if not last <= word < tables.levels[0].records:
                return False
            last = word
        reached = stop
    return reached == longer.records
