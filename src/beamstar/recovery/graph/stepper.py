"""Step through a space from Python, a whole beam at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean_kernel
from beamstar.recovery.bounds.lagrangian import FutureCost, row_for
from beamstar.recovery.graph.automaton import Float64s, Integers
from beamstar.recovery.graph.bridges import block_bridges
from beamstar.recovery.graph.counters import CounterKey, draw
from beamstar.recovery.graph.space import MoveBuffer, Space, is_allowed, list_moves, new_move_buffer


class PrefixState(NamedTuple):
    """Where a prefix stands."""

    state: int
    key: CounterKey
    log_prob: float  # under the automaton
    unused_multipliers: float  # the multipliers of what is left


class MoveTable(NamedTuple):
    """The open moves of some prefixes, [prefixes, symbols]."""

    weight: Float64s  # -inf where the symbol is closed
    future: Float64s  # the future cost after it
    move: Integers
    target: Integers


class Stepper:
    """Lists and makes moves."""

    def __init__(self, space: Space, future: FutureCost) -> None:
        self._space, self._future, self._buffer = space, future, new_move_buffer(space)
        self.start = PrefixState(space.automaton.start, space.counters.full, 0.0, future.total)

    def moves(self, prefixes: Sequence[PrefixState], left: int) -> MoveTable:
        """The moves of prefixes that have `left` places to fill."""
        shape = len(prefixes), len(self._space.label)
        moves = MoveTable(
            np.full(shape, -np.inf), np.zeros(shape), *np.zeros((2, *shape), np.int64)
        )
        for row, prefix in enumerate(prefixes):
            _open_moves(self._space, self._future, self._buffer, prefix, left, moves, row)
        return moves

    def after(self, prefix: PrefixState, moves: MoveTable, cell: tuple[int, int]) -> PrefixState:
        """Make the move in `cell`, which is in the row of `prefix`."""
        key, move = prefix.key.copy(), moves.move[cell]
        _draw(self._space, key, move)
        log_prob, unused_multipliers = (
            prefix.log_prob + moves.weight[cell],
            prefix.unused_multipliers - self._future.cost[move],
        )
        return PrefixState(int(moves.target[cell]), key, float(log_prob), float(unused_multipliers))


@lean_kernel
def _open_moves(
    space: Space,
    future: FutureCost,
    buffer: MoveBuffer,
    prefix: PrefixState,
    left: int,
    moves: MoveTable,
    row: int,
) -> None:
    if len(space.junctions.at):
        block_bridges(space.junctions, space.counters, prefix.key, prefix.state, buffer.bridges)
    ahead, beyond = row_for(future, left - 1)
    count = list_moves(space.automaton, prefix.state, future.cost, ahead, -np.inf, buffer)
    for entry in buffer.moves[:count]:
        move, cell = as_int(entry.move), (row, as_int(entry.move >> 1))
        if is_allowed(space.counters, buffer, prefix.key, move, left):
            moves.weight[cell] = entry.gain + future.cost[move] - ahead[entry.target]
            moves.future[cell] = (
                prefix.unused_multipliers - future.cost[move] + ahead[entry.target] + beyond
            )
            moves.move[cell], moves.target[cell] = move, entry.target


@lean_kernel
def _draw(space: Space, key: CounterKey, move: int) -> None:
    draw(space.counters, key, move)
