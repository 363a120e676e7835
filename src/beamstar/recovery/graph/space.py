"""The space that the compiled searches explore, and the moves out of a state."""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import lean
from beamstar.recovery.graph.automaton import (
    NONE,
    Automaton,
    Float64s,
    Integers,
    Records,
    record_type,
)
from beamstar.recovery.graph.bridges import BridgeScan, Junctions, new_bridge_scan
from beamstar.recovery.graph.counters import CounterKey, Counters, counter_of, is_open

_MOVE = record_type([("gain", np.float64), ("move", np.uint32), ("target", np.uint32)])


class Space(NamedTuple):
    """The documents that have one index, as the paths of `counters.length` moves."""

    automaton: Automaton
    counters: Counters
    junctions: Junctions
    label: Integers  # [symbols] equal for symbols that put the same token in the text


class MoveBuffer(NamedTuple):
    """A buffer for the moves out of one state."""

    moves: Records
    seen: Integers  # [symbols + 1] the visit that last met a symbol; then the count of visits
    bridges: BridgeScan


def new_move_buffer(space: Space) -> MoveBuffer:
    """An empty buffer for `list_moves`."""
    moves = np.empty(2 * len(space.automaton.symbol), _MOVE)
    seen = np.zeros(len(space.label) + 1, np.int64)
    return MoveBuffer(moves, seen, new_bridge_scan(space.counters, space.junctions))


@lean
def are_variants(space: Space, symbol: int, other: int) -> bool:
    """Whether symbol `other` exists, and differs only in a sentence break or in its casing."""
    return (
        0 <= other < len(space.label)
        and space.label[other] == space.label[symbol]
        and space.counters.own_counter[other] == space.counters.own_counter[symbol]
    )


@lean
def list_moves(
    automaton: Automaton,
    state: int,
    cost: Float64s,
    ahead: Float64s,
    least: float,
    buffer: MoveBuffer,
) -> int:
    """List the moves whose gain, weight - cost + `ahead[target]`, is above `least`."""
    buffer.seen[-1] += 1
    visit, count, backoff, first = buffer.seen[-1], 0, 0.0, state
    while state != NONE:
        for arc in range(automaton.first_arc[state], automaton.first_arc[state + 1]):
            symbol, target = automaton.symbol[arc], automaton.target[arc]
            if state != first and buffer.seen[symbol] == visit:
                continue
            buffer.seen[symbol] = visit
            value = backoff + automaton.weight[arc] + ahead[target]
            for move in range(2 * symbol, 2 * symbol + 2):
                if value - cost[move] > least:
                    entry = buffer.moves[count]
                    entry.gain, entry.move, entry.target = value - cost[move], move, target
                    count += 1
        backoff += automaton.backoff[state]
        state = automaton.parent[state]
    return count


@lean
def is_allowed(
    counters: Counters, buffer: MoveBuffer, key: CounterKey, move: int, left: int
) -> bool:
    """Whether the prefix with `key`, whose bridges were blocked last, may make `move`."""
    return (
        is_open(counters, key, move, left)
        and not buffer.bridges.blocked[counter_of(counters, move)]
    )
