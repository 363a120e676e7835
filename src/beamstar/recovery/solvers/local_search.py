"""Improve a whole document with local moves: swap neighbouring runs, or move a sentence break.

Cut the document at three places and swap the two middle runs. Then the left side of each cut joins
the right side of the next. As in Lin and Kernighan's method, an adjacency is tried only while the
gain so far is positive, measured with the Lagrangian multipliers. A move is made on its exact
score.

    please | the report | send me | by friday   ->   please | send me | the report | by friday

Here "send" is on the candidate list of "please", which gives the second cut, and "by" is on that of
"report", which gives the third. This is the 3-opt move that reverses nothing.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.bounds.lagrangian import FutureCost
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import (
    NONE,
    Automaton,
    Float64s,
    Integers,
    Records,
    record_type,
    step,
)
from beamstar.recovery.graph.counters import BREAKS
from beamstar.recovery.graph.space import (
    MoveBuffer,
    Space,
    are_variants,
    list_moves,
    new_move_buffer,
)

_CANDIDATES = 12  # moves tried out of each state
_SLACK = 1.5  # how far the rough gain may fall below zero, in nats
_TRIES_PER_CUT = 2_000
_SWEEPS = 2


_WORD = record_type(
    [
        ("weight", np.float64),
        ("symbol", np.int32),
        ("before", np.int32),  # the state that `weight` and `after` were found for
        ("after", np.int32),
        ("needs_look", np.int32),  # whether the cut before it is worth another look
    ]
)


class WorkingPath(NamedTuple):
    """A document, and where each symbol stands in it."""

    words: Records  # [length]
    scratch: Records  # [length] scratch
    path: Integers  # [length]
    states: Integers  # [length + 1] at each cut
    sums: Float64s  # [length + 1] the weight before each cut
    first: Integers  # [symbols] a place that holds the symbol, or NONE
    following: Integers  # [length] the next such place


class CandidateLists(NamedTuple):
    """Approximate values of adjacencies: weight - multiplier + the next state's future cost."""

    cost: Float64s  # [moves]
    ahead: Float64s  # [states]
    rank: Integers  # [states] a row of the next two, or NONE until the state is met
    symbols: Integers  # [rows, _CANDIDATES] best first
    values: Float64s  # [rows, _CANDIDATES]
    used: Integers  # [1] rows
    slack: float = _SLACK


def local_search(space: Space, future: FutureCost, path: Integers, halt: Halt) -> Integers:
    """A document with the same index that scores at least as high as `path`."""
    text, candidates = prepare(space, future, path)
    _descend(space, text, candidates, new_move_buffer(space), halt)
    return text.path


def prepare(space: Space, future: FutureCost, path: Integers) -> tuple[WorkingPath, CandidateLists]:
    """Buffers for local moves from `path`. The first step is to `rescore` it."""
    length, symbols, states = len(path), len(space.label), len(space.automaton.end)
    words = np.empty(length, _WORD)
    words["symbol"], words["before"] = path, NONE
    text = WorkingPath(
        words=words,
        scratch=np.empty_like(words),
        path=path.copy(),
        states=np.empty(length + 1, np.int64),
        sums=np.empty(length + 1),
        first=np.empty(symbols, np.int64),
        following=np.empty_like(path),
    )
    cost = future.cost.copy()
    cost[::2], cost[1::2] = np.minimum(cost[::2], cost[1::2]), np.inf
    candidates = CandidateLists(
        cost,
        future.table[-1],
        np.full(states, NONE),
        np.empty((states, _CANDIDATES), np.int64),
        np.empty((states, _CANDIDATES)),
        np.zeros(1, np.int64),
    )
    return text, candidates


@lean
def rescore(automaton: Automaton, text: WorkingPath) -> None:
    """Derive the rest of `text` from its words."""
    text.states[0], text.sums[0] = automaton.start, 0.0
    text.first[:] = NONE
    for position in range(len(text.path)):
        word, state = text.words[position], text.states[position]
        if word.before != state:
            word.weight, word.after = step(automaton, state, as_int(word.symbol))
            word.before, word.needs_look = state, True
        text.path[position], text.states[position + 1] = word.symbol, word.after
        text.sums[position + 1] = text.sums[position] + word.weight
        text.following[position], text.first[word.symbol] = text.first[word.symbol], position


@lean
def _run_weight(
    automaton: Automaton, text: WorkingPath, state: int, start: int, stop: int
) -> tuple[float, int]:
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
def _gain(automaton: Automaton, text: WorkingPath, before: float, state: int, rest: int) -> float:
    """What is gained by reaching `path[rest:]` in `state`, with weight `before`."""
    length = len(text.path)
    weight, state = _run_weight(automaton, text, state, rest, length)
    old = text.sums[length] + automaton.end[text.states[length]]
    return before + weight + automaton.end[state] - old


@lean
def _swap(automaton: Automaton, text: WorkingPath, one: int, two: int, three: int) -> bool:
    """Swap the runs between three cuts, if that raises the score."""
    low, high = min(one, two, three), max(one, two, three)
    middle = one + two + three - low - high
    second, state = _run_weight(automaton, text, text.states[low], middle, high)
    first, state = _run_weight(automaton, text, state, low, middle)
    if not _gain(automaton, text, text.sums[low] + second + first, state, high) > 1e-7:
        return False
    for position in range(low, high):
        text.scratch[position] = text.words[position]
    for position in range(low, high):
        text.words[position] = text.scratch[low + (position - low + middle - low) % (high - low)]
    return True


@lean
def _adjacency_value(
    automaton: Automaton, text: WorkingPath, candidates: CandidateLists, left: int, right: int
) -> float:
    """The rough value of joining the left side of one cut to the right side of another."""
    if right == len(text.path):
        return automaton.end[text.states[left]]
    weight, state = step(automaton, text.states[left], text.path[right])
    return weight - candidates.cost[2 * text.path[right]] + candidates.ahead[state]


@lean
def _candidate_row(
    automaton: Automaton, candidates: CandidateLists, buffer: MoveBuffer, state: int
) -> int:
    """The row of `candidates` that lists the best moves out of `state`."""
    if candidates.rank[state] == NONE:
        row = candidates.rank[state] = candidates.used[0]
        candidates.used[0] += 1
        symbols, values = candidates.symbols[row], candidates.values[row]
        values[:] = -np.inf
        count = list_moves(automaton, state, candidates.cost, candidates.ahead, -np.inf, buffer)
        for entry in buffer.moves[:count]:
            position = _CANDIDATES - 1
            if entry.gain > values[position]:
                while position and entry.gain > values[position - 1]:
                    symbols[position], values[position] = (
                        symbols[position - 1],
                        values[position - 1],
                    )
                    position -= 1
                symbols[position], values[position] = entry.move >> 1, entry.gain
    return candidates.rank[state]


@lean
def _close_swap(
    automaton: Automaton,
    text: WorkingPath,
    candidates: CandidateLists,
    buffer: MoveBuffer,
    one: int,
    two: int,
    gain: float,
) -> int:
    """Having joined the left of cut `one` to the right of `two`, find a third cut. Returns NONE
    after a swap, and otherwise the number of cuts tried.
    """
    tries, row = 0, _candidate_row(automaton, candidates, buffer, text.states[two])
    gain -= _adjacency_value(automaton, text, candidates, two, two)
    for choice in range(_CANDIDATES):
        so_far = gain + candidates.values[row, choice]
        if not so_far > -candidates.slack:
            break
        three = text.first[candidates.symbols[row, choice]]
        while three != NONE:
            if (one < two) + (two < three) + (three < one) == 2:  # The cuts are in cyclic order.
                tries += 1
                closing = _adjacency_value(automaton, text, candidates, three, one)
                total = (
                    so_far + closing - _adjacency_value(automaton, text, candidates, three, three)
                )
                if total > -2 * candidates.slack and _swap(automaton, text, one, two, three):
                    return NONE
            three = text.following[three]
    return tries


@lean
def _swap_at(
    automaton: Automaton,
    text: WorkingPath,
    candidates: CandidateLists,
    buffer: MoveBuffer,
    one: int,
) -> bool:
    """Make a swap that starts with a better adjacency at cut `one`, if there is any."""
    tries, row = 0, _candidate_row(automaton, candidates, buffer, text.states[one])
    present = _adjacency_value(automaton, text, candidates, one, one)
    for choice in range(_CANDIDATES):
        gain = candidates.values[row, choice] - present
        if not gain > -candidates.slack:
            break
        two = text.first[candidates.symbols[row, choice]]
        while two != NONE and tries < _TRIES_PER_CUT:
            if two != one:
                tried = _close_swap(automaton, text, candidates, buffer, one, two, gain)
                if tried == NONE:
                    return True
                tries += tried + 1
            two = text.following[two]
    return False


@lean
def _toggle_at(space: Space, text: WorkingPath, position: int) -> bool:
    """Add or remove a sentence break, if their number is free and that raises the score."""
    if position == len(text.path) or space.counters.counts[BREAKS]:
        return False
    symbol = text.path[position]
    for variant in (symbol - 1, symbol + 1):
        if are_variants(space, symbol, variant):
            weight, state = step(space.automaton, text.states[position], variant)
            if (
                _gain(space.automaton, text, text.sums[position] + weight, state, position + 1)
                > 1e-7
            ):
                text.words[position].symbol, text.words[position].before = variant, NONE
                return True
    return False


@lean
def look_at_cuts(
    space: Space, text: WorkingPath, candidates: CandidateLists, buffer: MoveBuffer, halt: Halt
) -> bool:
    """Try the moves at each cut that needs a look. Returns whether any was made."""
    length, moved = len(text.path), False
    for cut in range(length + 1):
        if cut < length:
            if not text.words[cut].needs_look:
                continue
            text.words[cut].needs_look = False
        if halted(halt):
            return False
        if _toggle_at(space, text, cut) or _swap_at(space.automaton, text, candidates, buffer, cut):
            rescore(space.automaton, text)
            moved = True
    return moved


@lean_kernel
def _descend(
    space: Space, text: WorkingPath, candidates: CandidateLists, buffer: MoveBuffer, halt: Halt
) -> None:
    """Look at every cut, and again at those that a move changes. Repeat while that helps."""
    sweeps, swept = 1, True
    rescore(space.automaton, text)
    while sweeps <= _SWEEPS:
        moved = look_at_cuts(space, text, candidates, buffer, halt)
        if not moved:
            if swept:
                return
            sweeps += 1
            for word in text.words:
                word.needs_look = True
        swept = not moved
