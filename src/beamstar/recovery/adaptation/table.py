"""A hash table of the n-grams of one bag's words, each packed into 64 bits.

The last word is in the lowest 16 bits. Words are numbered from 1, so zeros pad a shorter n-gram.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean
from beamstar.ngram.query.word_scorer import NO_NODE, find_child
from beamstar.ngram.trie import Trie
from beamstar.recovery.graph.automaton import NONE, Integers

ORDER, BITS = 4, 16
NO_WORD = 2**BITS - 1
"""A word that is in no n-gram of the table. It is also the mask of one word."""

_MULTIPLIER = 0x1E3779B97F4A7C15


class NgramTable(NamedTuple):
    """Entries are in the order of insertion. One of three or more words follows its prefix."""

    slots: NDArray[np.int32]  # [a power of two] an entry, or NONE
    ngrams: Integers  # [capacity]
    size: Integers  # [1] the number of entries


def new_table(capacity: int) -> NgramTable:
    """An empty table."""
    slots = np.full(2 << capacity.bit_length(), NONE, np.int32)
    return NgramTable(slots, np.empty(capacity, np.int64), np.zeros(1, np.int64))


@lean
def _slot_of(table: NgramTable, ngram: int) -> int:
    """The slot that holds `ngram`, or else the empty one for it."""
    mask = len(table.slots) - 1
    slot = as_int((ngram ^ ngram >> 29) * _MULTIPLIER >> 32) & mask
    while table.slots[slot] != NONE and table.ngrams[table.slots[slot]] != ngram:
        slot = (slot + 1) & mask
    return slot


@lean
def find(table: NgramTable, ngram: int) -> int:
    """The entry of `ngram`, or NONE."""
    return as_int(table.slots[_slot_of(table, ngram)])


@lean
def insert(table: NgramTable, ngram: int) -> int:
    """The entry of `ngram`, which is added if it is new. NONE if the table has no space for it."""
    slot, size = _slot_of(table, ngram), table.size[0]
    if table.slots[slot] == NONE and size < len(table.ngrams):
        table.slots[slot], table.ngrams[size], table.size[0] = size, ngram, size + 1
    return as_int(table.slots[slot])


@lean
def last_words(ngram: int, length: int) -> int:
    """The suffix of so many words."""
    return ngram if length >= ORDER else ngram & ((1 << BITS * length) - 1)


@lean
def without_last(ngram: int) -> int:
    """The prefix."""
    return last_words(ngram >> BITS, as_int(ORDER - 1))


@lean
def length_of(ngram: int) -> int:
    """The number of words."""
    length = as_int(1)
    while last_words(ngram, length) != ngram:
        length += 1
    return length


@lean
def base_score(trie: Trie, ids: Integers, ngram: int) -> float:
    """What `trie` gives to the last word after only the others. `ids` are the words' ids there."""
    word, backoff = ids[ngram & NO_WORD], 0.0
    for history in range(length_of(ngram) - 1, 0, -1):
        node = ids[ngram >> BITS * history & NO_WORD]
        for back in range(history - 1, 0, -1):
            node = find_child(trie, node, ids[ngram >> BITS * back & NO_WORD])
        child = find_child(trie, node, word)
        if child != NO_NODE:
            return trie.log_prob[child] + backoff
        if node != NO_NODE and node < len(trie.backoff):
            backoff += trie.backoff[node]
        backoff += trie.log_factor
    return trie.log_prob[word] + backoff
