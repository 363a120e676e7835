"""Tighten the relaxation by letting states remember words: the ng-route relaxation.

A relaxed walk may go round "have kept have kept" and so avoid the cost of connecting that pair to
the rest. No choice of multipliers prevents this. But if the state after "have kept" remembers
"have", of which the bag holds one copy, the loop is gone. Remembering every word would be the exact
search, so a word is remembered only along the arcs on which the smoothed walks come back to it
soon.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean_kernel
from beamstar.recovery.bounds.forward_backward import MOST_CELLS
from beamstar.recovery.graph.automaton import (
    NONE,
    Automaton,
    Float64s,
    Indexes,
    Integers,
    Records,
    arc_sources,
    record_type,
)
from beamstar.recovery.graph.counters import Counters
from beamstar.recovery.graph.explicit import explicit

WordSets = NDArray[np.uint64]
"""Sets of words that the bag holds once, as their bits in a key of one slot."""
Probabilities = NDArray[np.float32]

# Chosen on held-out sentences of the Penn Treebank's training set, by the prefixes searched.
_BUSY_FLOW = 2e-3  # Loops are looked for among the arcs with more flow than this.
_LOOP_STEPS, _DISCOUNT = 6, 0.9  # They may reach so far from an arc, and count less for each step.
_LOOP_FLOW = 0.01  # An arc remembers a word if so much of its flow is on a loop through the word.
_MOST_GROWTH = 4  # in states, and in arcs

_STATE = record_type(
    [
        ("memory", np.uint64),
        ("original", np.int64),
        ("next", np.int64),  # another copy of the original, or NONE
    ]
)


class _Copies(NamedTuple):
    """Buffers for the new automaton."""

    states: Records
    newest: Integers  # [original states] the latest copy of each, or NONE
    first_arc: Indexes
    target: Indexes
    weight: Float64s


def single_words(automaton: Automaton, counters: Counters) -> WordSets:
    """For each state, the set of the word that enters it; empty unless the bag holds one copy."""
    bits = counters.fields["unit"] * (counters.counts == 1)
    return np.append(bits[counters.own_counter], np.uint64(0))[automaton.last]


def looping_words(automaton: Automaton, counters: Counters, flow: Float64s) -> WordSets:
    """For each arc, the words that its `flow` has just left and is soon to meet again."""
    busy, states = np.flatnonzero(flow > _BUSY_FLOW), len(automaton.end)
    sources = arc_sources(automaton)
    visits = np.maximum(
        np.bincount(sources, flow, states), np.bincount(automaton.target, flow, states)
    )
    source, target = sources[busy], automaton.target[busy].astype(np.int64)
    single = single_words(automaton, counters)
    bits = np.unique(single[single != 0])
    is_word = single[:, None] == bits

    def probs(near: Integers, far: Integers) -> Probabilities:
        rows = np.zeros((2, *is_word.shape), np.float32)
        share = (_DISCOUNT * flow[busy] / visits[near]).astype(np.float32)
        _meeting_probs(near, far, share, is_word.astype(np.float32), rows)
        return rows[_LOOP_STEPS % 2]

    looping = probs(target, source)[source] * probs(source, target)[target]
    words = np.zeros(len(flow), np.uint64)
    words[busy] = (looping > _LOOP_FLOW / flow[busy, None]) @ bits & ~single[target]
    return words


@lean_kernel
def _meeting_probs(
    near: Integers, far: Integers, share: Probabilities, is_word: Probabilities, rows: Probabilities
) -> None:
    """The probability that a walk from each state meets each word, stepping `near` to `far`."""
    states, words = is_word.shape
    for steps in range(_LOOP_STEPS + 1):
        new, old = rows[steps % 2], rows[1 - steps % 2]
        new[:] = 0
        for arc in range(len(share)):
            here, there, prob = new[near[arc]], old[far[arc]], share[arc]
            for word in range(words):
                here[word] += prob * there[word]
        for state in range(states):
            for word in range(words):
                new[state, word] = max(new[state, word], is_word[state, word])


def with_memory(
    automaton: Automaton, counters: Counters, carried: WordSets
) -> tuple[Automaton, Integers]:
    """An explicit automaton of the same documents, in which no walk repeats a word while each arc
    since has `carried` it, and the original of each state. If that is too large, nothing changes.
    """
    states = min(_MOST_GROWTH * len(automaton.end), MOST_CELLS // counters.length)
    arcs = _MOST_GROWTH * len(automaton.target)
    copies = _Copies(
        states=np.empty(states, _STATE),
        newest=np.full(len(automaton.end), NONE),
        first_arc=np.empty(states + 1, np.uint32),
        target=np.empty(arcs, np.uint32),
        weight=np.empty(arcs),
    )
    states = _copy_states(automaton, single_words(automaton, counters), carried, copies)
    if states == NONE:
        return automaton, np.arange(len(automaton.end))
    arcs, original = copies.first_arc[states], copies.states["original"][:states]
    remembering = explicit(
        copies.first_arc[: states + 1],
        copies.target[:arcs],
        copies.weight[:arcs],
        automaton.last[original],
        automaton.end[original],
        start=0,
    )
    return remembering, original


@lean_kernel
def _copy_states(automaton: Automaton, single: WordSets, carried: WordSets, copies: _Copies) -> int:
    """Copy each state for each memory that reaches it. Returns how many, or NONE if too many."""
    states = copies.states
    states[0].memory, states[0].original = 0, automaton.start
    done, found, arcs = 0, 1, 0
    while done < found:
        state = states[done].original
        known = states[done].memory | single[state]
        copies.first_arc[done] = arcs
        for arc in range(automaton.first_arc[state], automaton.first_arc[state + 1]):
            target, memory = as_int(automaton.target[arc]), known & carried[arc]
            if known & single[target]:
                continue
            if found == len(states) or arcs == len(copies.target):
                return NONE
            copy = copies.newest[target]
            while copy != NONE and states[copy].memory != memory:
                copy = states[copy].next
            if copy == NONE:
                copy, new = found, states[found]
                new.memory, new.original, new.next = memory, target, copies.newest[target]
                copies.newest[target] = copy
                found += 1
            copies.target[arcs], copies.weight[arcs] = copy, automaton.weight[arc]
            arcs += 1
        done += 1
    copies.first_arc[found] = arcs
    return found
