"""Count the n-grams that a bag's words form when they are laid over its nearest examples."""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.adaptation.slots import (
    CHOICES,
    EXACT,
    BagWords,
    Overlay,
    lay_over,
    new_overlay,
)
from beamstar.recovery.adaptation.table import BITS, NO_WORD, ORDER, NgramTable, insert, new_table
from beamstar.recovery.graph.automaton import NONE, Float64s, Integers, Records, record_type

MATCHES, WEIGHTINGS = 3, 2
"""An example counts as its overlap with the bag, and again as `_NEAR_POWER` of that."""

_NEAR_POWER = 4
_SLOT_EXAMPLES = 32  # Further ones count only for the n-grams that they hold as they stand.
_SLOT_PAIRS = 1_000_000  # Of a slot and a word, over all the examples of one bag.
_LEAST_PROBABILITY = 0.05  # Of an n-gram that is counted.
_NGRAMS_A_WORD = 100  # Once the table is full, further examples add no new n-gram.
_PREFIX = record_type(
    [("ngram", np.int64), ("stop", np.int64), ("match", np.int64), ("probability", np.float64)]
)


class Texts(NamedTuple):
    """The examples' word ids, end to end, each between `START` and `END`."""

    ids: Integers
    starts: Integers  # [examples + 1]
    shape: Records  # by id


class Neighbours(NamedTuple):
    """The examples that are nearest to a bag, the nearest first."""

    examples: Integers
    overlap: Float64s  # Dice's coefficient, from 0 to 1


class Counts(NamedTuple):
    """The n-grams that were counted, single words included."""

    table: NgramTable
    counts: Float64s  # [capacity, MATCHES, WEIGHTINGS]


def count_ngrams(bag: BagWords, texts: Texts, near: Neighbours, spare: int) -> Counts:
    """The counts, in a table that has space for `spare` more entries."""
    capacity = _NGRAMS_A_WORD * len(bag.id)
    table, counts = new_table(capacity + spare), np.zeros((capacity + spare, MATCHES, WEIGHTINGS))
    longest = (texts.starts[near.examples + 1] - texts.starts[near.examples]).max()
    _count(
        bag,
        texts,
        near,
        Counts(table._replace(ngrams=table.ngrams[:capacity]), counts),
        new_overlay(bag, longest, _SLOT_PAIRS),
        np.zeros(len(texts.shape), np.uint16),
        np.empty(ORDER * CHOICES, _PREFIX),
    )
    return Counts(table, counts)


@lean_kernel
def _count(
    bag: BagWords,
    texts: Texts,
    near: Neighbours,
    found: Counts,
    overlay: Overlay,
    number: Integers,
    stack: Records,
) -> None:
    for word in range(len(bag.id)):
        if bag.id[word] != NONE:
            number[bag.id[word]] = word
    budget = as_int(_SLOT_PAIRS)
    for rank in range(len(near.examples)):
        example, overlap = near.examples[rank], near.overlap[rank]
        ids = texts.ids[texts.starts[example] : texts.starts[example + 1]]
        budget -= lay_over(bag, ids, number, texts.shape, budget * (rank < _SLOT_EXAMPLES), overlay)
        for start in range(len(ids)):
            _count_from(bag, overlay, start, min(len(ids), start + ORDER), overlap, found, stack)


@lean
def _count_from(
    bag: BagWords,
    overlay: Overlay,
    start: int,
    stop: int,
    overlap: float,
    found: Counts,
    stack: Records,
) -> None:
    """Count each n-gram that begins at `start`, depth first."""
    empty, waiting = stack[0], 1
    empty.ngram, empty.stop, empty.match, empty.probability = 0, start, EXACT, 1.0
    while waiting:
        waiting -= 1
        top = stack[waiting]
        prefix, place, so_far = top.ngram, top.stop, top.probability
        match = max(top.match, overlay.match[place])
        for choice in range(CHOICES):
            probability = so_far * overlay.probability[place, choice]
            word = overlay.word[place, choice]
            if probability < _LEAST_PROBABILITY:
                break
            if match != EXACT and _is_used_up(bag, prefix, word):
                continue
            entry = insert(found.table, prefix << BITS | word)
            if entry == NONE:
                continue
            found.counts[entry, match, 0] += probability * overlap
            found.counts[entry, match, 1] += probability * overlap**_NEAR_POWER
            if place + 1 < stop:
                longer = stack[waiting]
                longer.ngram, longer.stop = prefix << BITS | word, place + 1
                longer.match, longer.probability = match, probability
                waiting += 1


@lean
def _is_used_up(bag: BagWords, prefix: int, word: int) -> bool:
    """Whether `prefix` holds every copy that the bag has of the word's entry."""
    entry, used = bag.entry[word], 0
    while prefix:
        used += bag.entry[prefix & NO_WORD] == entry
        prefix >>= BITS
    return 0 < bag.copies[entry] <= used
