"""Improve a whole document with local moves: swap neighbouring runs, or move a sentence break.

Cut the document at three places and swap the two middle runs. Then the left side of each cut joins
the right side of the next. As in Lin and Kernighan's method, a joint is tried only while the gain
so far is positive, measured with the Lagrangian prices. A move is made on its exact score.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.bounds.lagrangian import Future
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import NONE, Automaton, Floats, Integers, Records, step
from beamstar.recovery.graph.counters import BREAKS
from beamstar.recovery.graph.space import Menu, Space, list_moves, new_menu

_FAVOURITES = 12  # moves tried out of each state
_SLACK = 1.5  # how far the rough gain may fall below zero, in nats
_TRIES_A_CUT = 2_000
_SWEEPS = 2


_WORD = np.dtype(
    [
        ("weight", np.float64),
        ("symbol", np.int32),
        ("before", np.int32),  # the state that `weight` and `after` were found for
        ("after", np.int32),
        ("unsettled", np.int32),  # whether the cut before it is worth another look
    ]
)


class _Text(NamedTuple):
    """A document, and where each symbol stands in it."""

    words: Records  # [length]
    spare: Records  # [length] scratch
    path: Integers  # [length]
    states: Integers  # [length + 1] at each cut
    sums: Floats  # [length + 1] the weight before each cut
    first: Integers  # [symbols] a place that holds the symbol, or NONE
    following: Integers  # [length] the next such place


class _Guide(NamedTuple):
    """Rough values of joints: weight - price + what the state after it promises."""

    cost: Floats  # [moves]
    ahead: Floats  # [states]
    rank: Integers  # [states] a row of the next two, or NONE until the state is met
    symbols: Integers  # [rows, _FAVOURITES] best first
    values: Floats  # [rows, _FAVOURITES]
    used: Integers  # [1] rows


def polish(space: Space, future: Future, path: Integers, halt: Halt) -> Integers:
    """A document with the same index that scores at least as high as `path`."""
    length, symbols, states = len(path), len(space.label), len(space.automaton.end)
    words = np.empty(length, _WORD)
    words["symbol"], words["before"] = path, NONE
    text = _Text(
        words=words,
        spare=np.empty_like(words),
        path=path.copy(),
        states=np.empty(length + 1, np.int64),
        sums=np.empty(length + 1),
        first=np.empty(symbols, np.int64),
        following=np.empty_like(path),
    )
    cost = future.cost.copy()
    cost[::2], cost[1::2] = np.minimum(cost[::2], cost[1::2]), np.inf
    guide = _Guide(
        cost,
        future.table[-1],
        np.full(states, NONE),
        np.empty((states, _FAVOURITES), np.int64),
        np.empty((states, _FAVOURITES)),
        np.zeros(1, np.int64),
    )
    _descend(space, text, guide, new_menu(space), halt)
    return text.path


@lean
def _read(automaton: Automaton, text: _Text) -> None:
    """Derive the rest of `text` from its words."""
    text.states[0], text.sums[0] = automaton.start, 0.0
    text.first[:] = NONE
    for place in range(len(text.path)):
        word, state = text.words[place], text.states[place]
        if word.before != state:
            word.weight, word.after = step(automaton, state, as_int(word.symbol))
            word.before, word.unsettled = state, True
        text.path[place], text.states[place + 1] = word.symbol, word.after
        text.sums[place + 1] = text.sums[place] + word.weight
        text.following[place], text.first[word.symbol] = text.first[word.symbol], place


@lean
def _run(automaton: Automaton, text: _Text, state: int, start: int, stop: int) -> tuple[float, int]:
    """The weight of `path[start:stop]` from `state`, and the state after it."""
    total = 0.0
    while start < stop and state != text.states[start]:
        weight, state = step(automaton, state, text.path[start])
        if weight == -np.inf:
            return weight, state
        total, start = total + weight, start + 1
    if start == stop:
        return total, state
    return total + text.sums[stop] - text.sums[start], text.states[stop]


@lean
def _gain(automaton: Automaton, text: _Text, before: float, state: int, rest: int) -> float:
    """What is gained by reaching `path[rest:]` in `state`, with weight `before`."""
    length = len(text.path)
    weight, state = _run(automaton, text, state, rest, length)
    old = text.sums[length] + automaton.end[text.states[length]]
    return before + weight + automaton.end[state] - old


@lean
def _swap(automaton: Automaton, text: _Text, one: int, two: int, three: int) -> bool:
    """Swap the runs between three cuts, if that raises the score."""
    low, high = min(one, two, three), max(one, two, three)
    middle = one + two + three - low - high
    second, state = _run(automaton, text, text.states[low], middle, high)
    first, state = _run(automaton, text, state, low, middle)
    if not _gain(automaton, text, text.sums[low] + second + first, state, high) > 1e-7:
        return False
    for place in range(low, high):
        text.spare[place] = text.words[place]
    for place in range(low, high):
        text.words[place] = text.spare[low + (place - low + middle - low) % (high - low)]
    return True


@lean
def _joint(automaton: Automaton, text: _Text, guide: _Guide, left: int, right: int) -> float:
    """The rough value of joining the left side of one cut to the right side of another."""
    if right == len(text.path):
        return automaton.end[text.states[left]]
    weight, state = step(automaton, text.states[left], text.path[right])
    return weight - guide.cost[2 * text.path[right]] + guide.ahead[state]


@lean
def _favourites(automaton: Automaton, guide: _Guide, menu: Menu, state: int) -> int:
    """The row of `guide` that lists the best moves out of `state`."""
    if guide.rank[state] == NONE:
        row = guide.rank[state] = guide.used[0]
        guide.used[0] += 1
        symbols, values = guide.symbols[row], guide.values[row]
        values[:] = -np.inf
        listed = list_moves(automaton, state, guide.cost, guide.ahead, -np.inf, menu)
        for option in menu.options[:listed]:
            place = _FAVOURITES - 1
            if option.gain > values[place]:
                while place and option.gain > values[place - 1]:
                    symbols[place], values[place] = symbols[place - 1], values[place - 1]
                    place -= 1
                symbols[place], values[place] = option.move >> 1, option.gain
    return guide.rank[state]


@lean
def _close_swap(
    automaton: Automaton, text: _Text, guide: _Guide, menu: Menu, one: int, two: int, gain: float
) -> int:
    """Given the joint from cut `one` to `two`, find a third cut. Returns NONE after a swap, and
    otherwise the number of cuts tried.
    """
    tries, row = 0, _favourites(automaton, guide, menu, text.states[two])
    gain -= _joint(automaton, text, guide, two, two)
    for choice in range(_FAVOURITES):
        so_far = gain + guide.values[row, choice]
        if not so_far > -_SLACK:
            break
        three = text.first[guide.symbols[row, choice]]
        while three != NONE:
            if (one < two) + (two < three) + (three < one) == 2:  # The cuts are in cyclic order.
                tries += 1
                closing = _joint(automaton, text, guide, three, one)
                total = so_far + closing - _joint(automaton, text, guide, three, three)
                if total > -2 * _SLACK and _swap(automaton, text, one, two, three):
                    return NONE
            three = text.following[three]
    return tries


@lean
def _swap_at(automaton: Automaton, text: _Text, guide: _Guide, menu: Menu, one: int) -> bool:
    """Make a swap that starts with a better joint at cut `one`, if there is any."""
    tries, row = 0, _favourites(automaton, guide, menu, text.states[one])
    present = _joint(automaton, text, guide, one, one)
    for choice in range(_FAVOURITES):
        gain = guide.values[row, choice] - present
        if not gain > -_SLACK:
            break
        two = text.first[guide.symbols[row, choice]]
        while two != NONE and tries < _TRIES_A_CUT:
            if two != one:
                tried = _close_swap(automaton, text, guide, menu, one, two, gain)
                if tried == NONE:
                    return True
                tries += tried + 1
            two = text.following[two]
    return False


@lean
def _toggle_at(space: Space, text: _Text, place: int) -> bool:
    """Add or remove a sentence break, if their number is free and that raises the score."""
    if place == len(text.path) or space.quota.counts[BREAKS]:
        return False
    symbol = text.path[place]
    for twin in (symbol - 1, symbol + 1):
        if 0 <= twin < len(space.label) and space.label[twin] == space.label[symbol]:
            weight, state = step(space.automaton, text.states[place], twin)
            if _gain(space.automaton, text, text.sums[place] + weight, state, place + 1) > 1e-7:
                text.words[place].symbol, text.words[place].before = twin, NONE
                return True
    return False


@lean_kernel
def _descend(space: Space, text: _Text, guide: _Guide, menu: Menu, halt: Halt) -> None:
    """Look at every cut, and again at those that a move changes. Repeat while that helps."""
    length, sweeps, swept = len(text.path), 1, True
    _read(space.automaton, text)
    while sweeps <= _SWEEPS:
        moved = False
        for cut in range(length + 1):
            if cut < length:
                if not text.words[cut].unsettled:
                    continue
                text.words[cut].unsettled = False
            if halted(halt):
                return
            if _toggle_at(space, text, cut) or _swap_at(space.automaton, text, guide, menu, cut):
                _read(space.automaton, text)
                moved = True
        if not moved:
            if swept:
                return
            sweeps += 1
            for word in text.words:
                word.unsettled = True
        swept = not moved
