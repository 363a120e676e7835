"""Lay a bag's words over one example.

A word of the example that the bag lacks is a *slot*. The words of the bag that the example lacks
share the slots among them, by their likeness. For the bag {open, port, 8080}, the example
"open port 443" thus stands for "open port 8080" with a probability near 1.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import lean
from beamstar.ngram.trie import END
from beamstar.recovery.adaptation.shapes import affinity
from beamstar.recovery.graph.automaton import Float64s, Integers, Records

EXACT, NUMBER_SLOT, WORD_SLOT = range(3)
"""How a place matches. An n-gram matches as the highest of its places does."""
CHOICES = 4
"""The most words that one slot stands for."""

_BALANCING_ROUNDS = 4


class BagWords(NamedTuple):
    """The words that a bag's documents may hold, by number. `START` and `END` keep their ids."""

    id: Integers  # [words] among the examples' words, or NONE
    base_id: Integers  # [words] in the base model
    shape: Records  # [words]
    entry: Integers  # [words] the entry of the index that the word may stand for
    copies: Integers  # [entries] 0 for the stop words that the index dropped


class Overlay(NamedTuple):
    """The words of the bag that each place of an example stands for, and scratch to find them."""

    match: Integers  # [places]
    word: Integers  # [places, CHOICES] the likeliest first
    probability: Float64s  # [places, CHOICES]
    slots: Integers  # [places] those that are slots
    free: Integers  # [words] those that the example leaves over
    left: Integers  # [entries] the copies that it leaves over
    odds: Float64s  # [slots × free words]
    row_scale: Float64s  # [places]
    column_scale: Float64s  # [entries]


def new_overlay(bag: BagWords, places: int, cells: int) -> Overlay:
    """For examples of up to so many `places`, and up to so many pairs of a slot and a word."""
    words, entries = len(bag.id), len(bag.copies)
    return Overlay(
        match=np.empty(places, np.int64),
        word=np.empty((places, CHOICES), np.int64),
        probability=np.empty((places, CHOICES)),
        slots=np.empty(places, np.int64),
        free=np.empty(words, np.int64),
        left=np.empty(entries, np.int64),
        odds=np.empty(min(cells, places * words)),
        row_scale=np.empty(places),
        column_scale=np.empty(entries),
    )


@lean
def lay_over(
    bag: BagWords, ids: Integers, number: Integers, shapes: Records, budget: int, overlay: Overlay
) -> int:
    """Fill in `overlay` for the example `ids`. `number` is each id's word in the bag, or 0.

    Returns the pairs of a slot and a word. If they exceed `budget`, the slots stay empty.
    """
    for entry in range(len(bag.copies)):
        overlay.left[entry] = bag.copies[entry]
    slots = free = 0
    for place in range(len(ids)):
        for choice in range(CHOICES):
            overlay.probability[place, choice] = 0.0
        word = number[ids[place]]
        if word:
            overlay.word[place, 0], overlay.probability[place, 0] = word, 1.0
            overlay.match[place] = EXACT
            overlay.left[bag.entry[word]] -= 1
        else:
            overlay.match[place] = NUMBER_SLOT if shapes[ids[place]].has_digit else WORD_SLOT
            overlay.slots[slots] = place
            slots += 1
    for word in range(END + 1, len(bag.id)):
        overlay.free[free] = word
        free += overlay.left[bag.entry[word]] > 0
    if slots * free <= budget:
        for slot in range(slots):
            for column in range(free):
                overlay.odds[slot * free + column] = affinity(
                    bag.shape, overlay.free[column], shapes, ids[overlay.slots[slot]]
                )
        _share_slots(bag, overlay, slots, free)
    return slots * free


@lean
def _share_slots(bag: BagWords, overlay: Overlay, slots: int, free: int) -> None:
    """Turn the odds into probabilities by Sinkhorn's scaling. Either side may stay unmatched."""
    rows, columns, odds = overlay.row_scale, overlay.column_scale, overlay.odds
    for slot in range(slots):
        rows[slot] = 1.0
    for _ in range(_BALANCING_ROUNDS):
        for entry in range(len(columns)):
            columns[entry] = 1.0
        for column in range(free):
            entry = bag.entry[overlay.free[column]]
            for slot in range(slots):
                columns[entry] += rows[slot] * odds[slot * free + column]
        for entry in range(len(columns)):
            columns[entry] = overlay.left[entry] / columns[entry]
        for slot in range(slots):
            total = 1.0
            for column in range(free):
                total += odds[slot * free + column] * columns[bag.entry[overlay.free[column]]]
            rows[slot] = 1 / total
    for slot in range(slots):
        for column in range(free):
            word = overlay.free[column]
            probability = odds[slot * free + column] * rows[slot] * columns[bag.entry[word]]
            _offer(overlay, overlay.slots[slot], word, probability)


@lean
def _offer(overlay: Overlay, place: int, word: int, probability: float) -> None:
    """Insert `word` among the choices of `place`, if it is likely enough."""
    rank = CHOICES
    while rank and probability > overlay.probability[place, rank - 1]:
        rank -= 1
        if rank + 1 < CHOICES:
            overlay.word[place, rank + 1] = overlay.word[place, rank]
            overlay.probability[place, rank + 1] = overlay.probability[place, rank]
    if rank < CHOICES:
        overlay.word[place, rank], overlay.probability[place, rank] = word, probability
