"""Automata that spell out every arc, so that single arcs can be dropped or turned round.

They are `Automaton`s in which no state has a parent, and a missing arc forbids its symbol.
"""

import numpy as np

from beamstar._support.jit import lean_kernel
from beamstar.recovery.graph.automaton import (
    NONE,
    Automaton,
    Booleans,
    Float64s,
    Indexes,
)


def explicit(
    first_arc: Indexes, target: Indexes, weight: Float64s, last: Indexes, end: Float64s, start: int
) -> Automaton:
    """The automaton that has these arcs, and no backoff."""
    parent, backoff = np.full(len(end), NONE), np.zeros(len(end))
    return Automaton(
        first_arc, last.take(target), target, weight, parent, backoff, last, end, start
    )


def without_backoff(automaton: Automaton, symbols: int) -> Automaton:
    """The same states, each with an arc for every symbol."""
    states = len(automaton.end)
    weight, target = np.empty((states, symbols)), np.empty((states, symbols), np.uint32)
    _inherit_arcs(automaton, weight, target)
    return automaton._replace(
        first_arc=np.arange(0, weight.size + 1, symbols, dtype=np.uint32),
        symbol=np.tile(np.arange(symbols, dtype=np.uint32), states),
        target=target.ravel(),
        weight=weight.ravel(),
        parent=np.full(states, NONE),
    )


@lean_kernel
def _inherit_arcs(automaton: Automaton, weight: Float64s, target: Indexes) -> None:
    states, symbols = weight.shape
    for state in range(states):
        parent, backoff = automaton.parent[state], automaton.backoff[state]
        if parent == NONE:
            weight[state], target[state] = -np.inf, 0
        else:
            for symbol in range(symbols):
                weight[state, symbol] = backoff + weight[parent, symbol]
                target[state, symbol] = target[parent, symbol]
        for arc in range(automaton.first_arc[state], automaton.first_arc[state + 1]):
            weight[state, automaton.symbol[arc]] = automaton.weight[arc]
            target[state, automaton.symbol[arc]] = automaton.target[arc]


def with_arcs(automaton: Automaton, kept: Booleans) -> Automaton:
    """The same states with only the `kept` arcs."""
    arcs = np.flatnonzero(kept)
    return automaton._replace(
        first_arc=np.searchsorted(arcs, automaton.first_arc).astype(np.uint32),
        symbol=automaton.symbol.take(arcs),
        target=automaton.target.take(arcs),
        weight=automaton.weight.take(arcs),
    )
