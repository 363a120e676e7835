"""Step through a space from Python, a whole beam at a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean_kernel
from beamstar.recovery.bounds.lagrangian import Future, row_for
from beamstar.recovery.graph.automaton import Floats, Integers
from beamstar.recovery.graph.bridges import survey
from beamstar.recovery.graph.counters import Key, draw
from beamstar.recovery.graph.space import Menu, Space, is_allowed, list_moves, new_menu


class Place(NamedTuple):
    """Where a prefix stands."""

    state: int
    key: Key
    log_prob: float  # under the automaton
    owed: float  # the prices of what is left


class Moves(NamedTuple):
    """The open moves of some prefixes, [prefixes, symbols]."""

    weight: Floats  # -inf where the symbol is closed
    future: Floats  # the future cost after it
    move: Integers
    target: Integers


class Stepper:
    """Lists and makes moves."""

    def __init__(self, space: Space, future: Future) -> None:
        self._space, self._future, self._menu = space, future, new_menu(space)
        self.start = Place(space.automaton.start, space.quota.full, 0.0, future.total)

    def moves(self, places: Sequence[Place], left: int) -> Moves:
        """The moves of prefixes that have `left` places to fill."""
        shape = len(places), len(self._space.label)
        moves = Moves(np.full(shape, -np.inf), np.zeros(shape), *np.zeros((2, *shape), np.int64))
        for row, place in enumerate(places):
            _open_moves(self._space, self._future, self._menu, place, left, moves, row)
        return moves

    def after(self, place: Place, moves: Moves, cell: tuple[int, int]) -> Place:
        """Make the move in `cell`, which is in the row of `place`."""
        key, move = place.key.copy(), moves.move[cell]
        _draw(self._space, key, move)
        log_prob, owed = place.log_prob + moves.weight[cell], place.owed - self._future.cost[move]
        return Place(int(moves.target[cell]), key, float(log_prob), float(owed))


@lean_kernel
def _open_moves(
    space: Space, future: Future, menu: Menu, place: Place, left: int, moves: Moves, row: int
) -> None:
    if len(space.junctions.at):
        survey(space.junctions, space.quota, place.key, place.state, menu.survey)
    ahead, beyond = row_for(future, left - 1)
    listed = list_moves(space.automaton, place.state, future.cost, ahead, -np.inf, menu)
    for option in menu.options[:listed]:
        move, cell = as_int(option.move), (row, as_int(option.move >> 1))
        if is_allowed(space.quota, menu, place.key, move, left):
            moves.weight[cell] = option.gain + future.cost[move] - ahead[option.target]
            moves.future[cell] = place.owed - future.cost[move] + ahead[option.target] + beyond
            moves.move[cell], moves.target[cell] = move, option.target


@lean_kernel
def _draw(space: Space, key: Key, move: int) -> None:
    draw(space.quota, key, move)
