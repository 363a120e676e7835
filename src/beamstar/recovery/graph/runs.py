"""An automaton in which some symbols must follow each other: the runs of known text.

Each symbol leads from one vertex to another. Most lead from the hub back to the hub, and may come
anywhere. The run "in the morning" is three symbols with two vertices of their own:

    hub --in--> v1 --the--> v2 --morning--> hub

A known start leads from `FIRST` to the hub, and a known ending from the hub to `LAST`. A state
pairs a state of the word automaton with the symbol just taken. At the hub it has no arcs, and backs
off to a copy of the word automaton, so the automaton stays about as small as it was.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from beamstar.recovery.graph.automaton import (
    NONE,
    Automaton,
    Booleans,
    Float64s,
    Integers,
    arc_sources,
    first_arcs,
    step_each,
)

HUB, FIRST, LAST = range(3)
"""The vertices that belong to no one run."""


class SymbolGraph(NamedTuple):
    """The symbols of the new automaton. Each array has one entry for each."""

    base: Integers  # the symbol of the word automaton that it scores
    breaks: Booleans  # whether a sentence ends after it
    tail: Integers
    head: Integers


class _Arcs(NamedTuple):
    source: Integers
    symbol: Integers
    weight: Float64s
    target: Integers


def with_runs(words: Automaton, graph: SymbolGraph, *, open_end: bool) -> Automaton:
    """The automaton of `graph`. A document ends in a break, or with `open_end` after any symbol."""
    copies, symbols = len(words.end), len(graph.base)
    numbers: dict[tuple[int, int], int] = {}  # by the state of `words` and the last symbol

    def arcs(source: Integers, symbol: Integers, weight: Float64s, after: Integers) -> _Arcs:
        ends = graph.breaks[symbol]
        pairs = zip(np.where(ends, words.start, after).tolist(), symbol.tolist(), strict=True)
        target = [numbers.setdefault(pair, copies + len(numbers)) for pair in pairs]
        weight = weight + np.where(ends, words.end[after], 0.0)
        return _Arcs(source, symbol, weight, np.array(target, np.int64))

    has_start = bool((graph.tail == FIRST).any())
    if has_start:
        numbers[words.start, symbols] = copies
    at_hub = np.flatnonzero(graph.tail == HUB)
    arc, index = matching_pairs(words.symbol.astype(np.int64), graph.base[at_hub])
    after = words.target[arc].astype(np.int64)
    parts = [arcs(arc_sources(words)[arc], at_hub[index], words.weight[arc], after)]
    vertex, in_runs, done = np.append(graph.head, FIRST), np.flatnonzero(graph.tail != HUB), 0
    found = list(numbers)
    while done < len(found):  # Each round takes every run one word further.
        state, last = np.array(found[done:]).T
        row, index = matching_pairs(vertex[last], graph.tail[in_runs])
        symbol = in_runs[index]
        stepped = step_each(words, state[row], graph.base[symbol])
        parts.append(arcs(copies + done + row, symbol, *stepped))
        done = len(found)
        found += reversed(list(islice(reversed(numbers), len(numbers) - done)))

    state, last = np.array(found).T
    ended = np.append(graph.breaks, False)[last]
    may_end = (vertex[last] == (LAST if (graph.head == LAST).any() else HUB)) & (ended | open_end)
    source, symbol, weight, target = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((symbol, source))
    return Automaton(
        first_arc=first_arcs(source[order], copies + len(found)),
        symbol=symbol[order].astype(np.uint32),
        target=target[order].astype(np.uint32),
        weight=weight[order],
        parent=np.append(words.parent, np.where(vertex[last] == HUB, state, NONE)),
        backoff=np.append(words.backoff, np.zeros(len(found))),
        last=np.append(np.full(copies, symbols), last).astype(np.uint32),
        end=np.append(
            np.full(copies, -np.inf),
            np.where(may_end, np.where(ended, 0.0, words.end[state]), -np.inf),
        ),
        start=copies if has_start else words.start,
    )


def matching_pairs(left: Integers, right: Integers) -> tuple[Integers, Integers]:
    """Every `i` and `j` for which `left[i] == right[j]`."""
    order = np.argsort(right, kind="stable")
    first, stop = np.searchsorted(right[order], left), np.searchsorted(right[order], left, "right")
    sizes = stop - first
    i = np.repeat(np.arange(len(left)), sizes)
    return i, order[first[i] + np.arange(len(i)) - (np.cumsum(sizes) - sizes)[i]]
