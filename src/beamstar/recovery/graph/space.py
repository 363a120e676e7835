"""The space that the compiled searches explore, and the moves out of a state."""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import lean
from beamstar.recovery.graph.automaton import NONE, Automaton, Floats, Integers, Records
from beamstar.recovery.graph.bridges import Junctions, Survey, new_survey
from beamstar.recovery.graph.counters import Key, Quota, counter_of, is_open

_OPTION = np.dtype([("gain", np.float64), ("move", np.uint32), ("target", np.uint32)])


class Space(NamedTuple):
    """The documents that have one index, as the paths of `quota.length` moves."""

    automaton: Automaton
    quota: Quota
    junctions: Junctions
    label: Integers  # [symbols] equal for symbols that differ only in a sentence break


class Menu(NamedTuple):
    """Room for the moves out of one state."""

    options: Records
    seen: Integers  # [symbols + 1] the visit that last met a symbol; then the count of visits
    survey: Survey


def new_menu(space: Space) -> Menu:
    """Room for `list_moves`."""
    options = np.empty(2 * len(space.automaton.symbol), _OPTION)
    seen = np.zeros(len(space.label) + 1, np.int64)
    return Menu(options, seen, new_survey(space.quota, space.junctions))


@lean
def list_moves(
    automaton: Automaton, state: int, cost: Floats, ahead: Floats, least: float, menu: Menu
) -> int:
    """List the moves whose gain, weight - cost + `ahead[target]`, is above `least`."""
    menu.seen[-1] += 1
    visit, listed, paid, first = menu.seen[-1], 0, 0.0, state
    while state != NONE:
        for arc in range(automaton.first_arc[state], automaton.first_arc[state + 1]):
            symbol, target = automaton.symbol[arc], automaton.target[arc]
            if state != first and menu.seen[symbol] == visit:
                continue
            menu.seen[symbol] = visit
            value = paid + automaton.weight[arc] + ahead[target]
            for move in range(2 * symbol, 2 * symbol + 2):
                if value - cost[move] > least:
                    option = menu.options[listed]
                    option.gain, option.move, option.target = value - cost[move], move, target
                    listed += 1
        paid += automaton.backoff[state]
        state = automaton.parent[state]
    return listed


@lean
def is_allowed(quota: Quota, menu: Menu, key: Key, move: int, left: int) -> bool:
    """Whether the prefix with `key`, which was surveyed last, may make `move`."""
    return is_open(quota, key, move, left) and not menu.survey.barred[counter_of(quota, move)]
