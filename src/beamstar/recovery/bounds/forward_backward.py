"""The Lagrangian bound through each state and each arc: the Viterbi forward-backward algorithm.

The best walk up to an arc, the arc, and the best walk after it bound every document that takes the
arc. If that is no more than a document that is already known, the arc can go (reduced-cost fixing).
This removes most arcs, even on hard bags.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import lean_kernel
from beamstar.recovery.graph.automaton import Automaton, Float64s
from beamstar.recovery.graph.counters import Counters

MOST_CELLS = 1_000_000
"""The largest length times states to relax. With the search's own tables, a cell takes 40 bytes."""


class Relaxation(NamedTuple):
    """The best walks of the document's length, in the Lagrangian relaxation: words may repeat.

    A walk is counted in `before` and `through` only if it can be finished above the floor.
    """

    automaton: Automaton  # explicit
    multiplier: Float64s  # [states] of the word that enters each
    before: Float64s  # [length + 1, states] the best relaxed score of k words that end there
    after: Float64s  # [length + 1, states] the same for the rest, plus the bag's multipliers
    through: Float64s  # [arcs] the best whole walk that takes each

    @property
    def bound(self) -> float:
        """No document scores higher."""
        return float(self.after[0, self.automaton.start])


def relax(
    automaton: Automaton, counters: Counters, multipliers: Float64s, floor: float
) -> Relaxation:
    """Relax an explicit automaton, whose symbols draw on their own counters only."""
    shape = counters.length + 1, len(automaton.end)
    relaxation = Relaxation(
        automaton,
        multiplier=np.append(multipliers[counters.own_counter], 0.0)[automaton.last],
        before=np.full(shape, -np.inf),
        after=np.empty(shape),
        through=np.full(len(automaton.target), -np.inf),
    )
    relaxation.after[-1] = automaton.end + multipliers @ counters.counts
    entering = np.empty(len(automaton.end))
    _backward(relaxation, entering)
    _forward(relaxation, floor, entering)
    return relaxation


@lean_kernel
def _backward(relaxation: Relaxation, entering: Float64s) -> None:
    automaton, after = relaxation.automaton, relaxation.after
    for place in range(len(after) - 2, -1, -1):
        for state in range(len(entering)):
            entering[state] = after[place + 1, state] - relaxation.multiplier[state]
        for state in range(len(entering)):
            best = -np.inf
            for arc in range(automaton.first_arc[state], automaton.first_arc[state + 1]):
                best = max(best, automaton.weight[arc] + entering[automaton.target[arc]])
            after[place, state] = best


@lean_kernel
def _forward(relaxation: Relaxation, floor: float, entering: Float64s) -> None:
    automaton, multiplier, before, after, through = relaxation
    before[0, automaton.start] = 0.0
    for place in range(len(before) - 1):
        reached = before[place + 1]
        for state in range(len(entering)):
            entering[state] = after[place + 1, state] - multiplier[state]
        for state in range(len(entering)):
            so_far = before[place, state]
            if so_far + after[place, state] > floor:
                for arc in range(automaton.first_arc[state], automaton.first_arc[state + 1]):
                    target, value = automaton.target[arc], so_far + automaton.weight[arc]
                    reached[target] = max(reached[target], value)
                    through[arc] = max(through[arc], value + entering[target])
        for state in range(len(entering)):
            reached[state] -= multiplier[state]
