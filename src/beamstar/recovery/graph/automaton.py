"""A small weighted automaton that scores every ordering of one bag."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean, lean_kernel

Float64s: TypeAlias = NDArray[np.float64]
Indexes: TypeAlias = NDArray[np.uint32]  # Unsigned, so that kernels skip the test for wrap-around.
Integers: TypeAlias = NDArray[np.int64]
Booleans: TypeAlias = NDArray[np.bool_]
Records: TypeAlias = NDArray[Any]  # Structured arrays, whose fields Numba reads as attributes.

NONE = -1


class Automaton(NamedTuple):
    """A deterministic automaton with backoff.

    A state that has no arc for a symbol adds its `backoff` and looks in its `parent`. An arc of
    weight -inf forbids its symbol. A sequence scores the sum of its arcs and the `end` of its last
    state. All arcs into a state carry one symbol, its `last`.
    """

    first_arc: Indexes  # [states + 1]
    symbol: Indexes  # [arcs] sorted within a state
    target: Indexes  # [arcs]
    weight: Float64s  # [arcs]
    parent: Integers  # [states] a lower state, or NONE
    backoff: Float64s  # [states]
    last: Indexes  # [states] the number of symbols, for a state that no arc enters
    end: Float64s  # [states]
    start: int


def record_type(fields: Sequence[tuple[str, type]], align: bool = False) -> np.dtype[np.void]:
    """The type of `Records`. Plain Python can read its fields as attributes too, as kernels do."""
    return np.dtype((np.record, np.dtype(list(fields), align=align)))


def first_arcs(sources: Integers, states: int) -> Indexes:
    """`first_arc`, from the sorted source states of the arcs."""
    return np.searchsorted(sources, np.arange(states + 1)).astype(np.uint32)


def arc_sources(automaton: Automaton) -> Integers:
    """The state that each arc leaves."""
    return np.repeat(np.arange(len(automaton.end)), np.diff(automaton.first_arc))


@lean
def step(automaton: Automaton, state: int, symbol: int) -> tuple[float, int]:
    """The weight of `symbol` in `state`, and the state after it."""
    backoff = 0.0
    while state != NONE:
        low = as_int(automaton.first_arc[state])
        stop = high = as_int(automaton.first_arc[state + 1])
        if low + symbol < stop and automaton.symbol[low + symbol] == symbol:
            low = high = low + symbol  # A state that has every arc needs no search.
        while low < high:
            middle = (low + high) >> 1
            if automaton.symbol[middle] < symbol:
                low = middle + 1
            else:
                high = middle
        if low < stop and automaton.symbol[low] == symbol:
            return backoff + automaton.weight[low], as_int(automaton.target[low])
        backoff += automaton.backoff[state]
        state = automaton.parent[state]
    return -np.inf, 0


def step_each(
    automaton: Automaton, states: Integers, symbols: Integers
) -> tuple[Float64s, Integers]:
    """`step` for each state with its symbol."""
    weights, targets = np.empty(len(states)), np.empty(len(states), np.int64)
    _step_each(automaton, states, symbols, weights, targets)
    return weights, targets


@lean_kernel
def _step_each(
    automaton: Automaton, states: Integers, symbols: Integers, weights: Float64s, targets: Integers
) -> None:
    for index in range(len(states)):
        weights[index], targets[index] = step(automaton, states[index], symbols[index])


@lean_kernel
def walk(automaton: Automaton, path: Integers, weights: Float64s, states: Integers) -> float:
    """The score of `path`. Fills in the weight of each step, and the state after it."""
    state, total = automaton.start, 0.0
    for position in range(len(path)):
        weights[position], state = step(automaton, state, path[position])
        states[position] = state
        total += weights[position]
    return total + automaton.end[state]


def path_score(automaton: Automaton, path: Integers) -> float:
    """The score of `path`."""
    return walk(automaton, path, np.empty(len(path)), np.empty_like(path))
