"""One ordering, with the models' states at each position, so that a change is scored locally.

A change is scored by rescoring from each cut until the models are back in their old states.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.graph.automaton import NONE, Integers, Records, record_type
from beamstar.recovery.graph.counters import MIX
from beamstar.recovery.sampling.context_model import SENTENCE_START
from beamstar.recovery.sampling.objective import Objective, advance, document_end

_POSITION = record_type(
    [
        ("weight", np.float64),  # of the symbol, from the states before it
        ("symbol", np.int32),
        ("state", np.int32),  # of the automaton, before the symbol
        ("context", np.int32),
        ("next_state", np.int32),
        ("next_context", np.int32),
        ("use", np.int32),  # its place in `Chain.uses`
    ],
    align=True,
)


class Chain(NamedTuple):
    """The state of a Markov chain."""

    positions: Records  # [length + 1]; the last one is the end of the document
    scratch: Records  # [length]
    first_use: Integers  # [labels + 2] where each label's positions start in `uses`
    uses: Integers  # [length + 1]
    random: NDArray[np.uint64]  # [1]


def new_chain(path: Integers, labels: int, seed: int) -> Chain:
    """A chain at `path`. It needs a `refresh` before its first move."""
    positions = np.zeros(len(path) + 1, _POSITION)
    positions["symbol"][:-1], positions["state"] = path, NONE
    return Chain(
        positions,
        np.empty(len(path), _POSITION),
        np.empty(labels + 2, np.int64),
        np.empty(len(path) + 1, np.int64),
        np.random.SeedSequence(seed).generate_state(1, np.uint64).astype(np.uint64),
    )


@lean
def uniform(chain: Chain) -> float:
    """A number above 0 and below 1, by SplitMix64."""
    chain.random[0] += MIX
    bits = chain.random[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (as_int(bits >> np.uint64(12)) + 0.5) / 2.0**52


@lean
def below(chain: Chain, stop: int) -> int:
    return as_int(uniform(chain) * stop)


@lean
def label_at(objective: Objective, chain: Chain, position: int) -> int:
    if position == len(chain.scratch):
        return len(chain.first_use) - 2
    return objective.space.label[chain.positions[position].symbol]


@lean_kernel
def _rescore(objective: Objective, chain: Chain, start: int) -> None:
    """Score again from position `start`, as far as the states have changed."""
    state, context = objective.space.automaton.start, as_int(SENTENCE_START)
    if start:
        before = chain.positions[start - 1]
        state, context = as_int(before.next_state), as_int(before.next_context)
    for position in range(start, len(chain.positions)):
        at = chain.positions[position]
        if at.state == state and at.context == context:
            return
        at.state, at.context = state, context
        if position == len(chain.scratch):
            at.weight = document_end(objective, state, context)
        else:
            at.weight, state, context = advance(objective, state, context, as_int(at.symbol))
            at.next_state, at.next_context = state, context


@lean_kernel
def refresh(objective: Objective, chain: Chain) -> None:
    """Score a new chain, and list each label's positions."""
    length, first_use = len(chain.scratch), chain.first_use
    _rescore(objective, chain, as_int(0))
    first_use[:] = 0
    for position in range(length + 1):
        first_use[label_at(objective, chain, position)] += 1
    for label in range(1, len(first_use)):
        first_use[label] += first_use[label - 1]
    for position in range(length + 1):
        label = label_at(objective, chain, position)
        first_use[label] -= 1
        chain.uses[first_use[label]], chain.positions[position].use = position, first_use[label]


@lean
def _run_gain(
    objective: Objective, chain: Chain, state: int, context: int, start: int, stop: int
) -> tuple[float, int, int]:
    """What the positions `start:stop` gain by being read from new states; and the states after."""
    gain = 0.0
    for position in range(start, stop):
        at = chain.positions[position]
        if at.state == state and at.context == context:
            last = chain.positions[stop - 1]
            return gain, as_int(last.next_state), as_int(last.next_context)
        if position == len(chain.scratch):
            weight = document_end(objective, state, context)
        else:
            weight, state, context = advance(objective, state, context, as_int(at.symbol))
        gain += weight - at.weight
        if weight == -np.inf:
            break
    return gain, state, context


@lean
def symbol_before(objective: Objective, chain: Chain, cut: int) -> int:
    return as_int(chain.positions[cut - 1].symbol) if cut else len(objective.space.label)


@lean
def try_exchange(
    objective: Objective, chain: Chain, cuts: tuple[int, int, int, int], least_gain: float
) -> None:
    """Exchange the run between the first two cuts and that between the last two, if it pays."""
    first, first_stop, second, second_stop = cuts
    rest = second_stop, len(chain.positions)
    runs = (second, second_stop), (first_stop, second), (first, first_stop), rest
    state, context = as_int(chain.positions[first].state), as_int(chain.positions[first].context)
    total = 0.0
    for start, stop in runs:
        gain, state, context = _run_gain(objective, chain, state, context, start, stop)
        total += gain
        if total == -np.inf:
            return
    if not total > least_gain:
        return
    size = 0
    for start, stop in runs[:3]:
        for position in range(start, stop):
            chain.scratch[size] = chain.positions[position]
            size += 1
    for offset in range(size):
        chain.positions[first + offset] = chain.scratch[offset]
        chain.uses[chain.scratch[offset].use] = first + offset
    boundary = first
    for start, stop in runs:
        _rescore(objective, chain, boundary)
        boundary += stop - start


@lean_kernel
def replacement_gain(objective: Objective, chain: Chain, position: int, symbol: int) -> float:
    at = chain.positions[position]
    weight, state, context = advance(objective, as_int(at.state), as_int(at.context), symbol)
    if weight == -np.inf:
        return weight
    rest, _, _ = _run_gain(objective, chain, state, context, position + 1, len(chain.positions))
    return weight - at.weight + rest


@lean
def replace(objective: Objective, chain: Chain, position: int, symbol: int) -> None:
    """Put `symbol` at `position`."""
    label = label_at(objective, chain, position)
    chain.positions[position].symbol, chain.positions[position].state = symbol, NONE
    _rescore(objective, chain, position)
    if objective.space.label[symbol] != label:
        refresh(objective, chain)
