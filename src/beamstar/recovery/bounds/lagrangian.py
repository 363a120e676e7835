"""Estimates of what the rest of a document can score, and the Lagrangian bound among them.

Drop the rule that each word is used once, and the best rest of k words is a longest path, which
dynamic programming finds. For {of, the, zebra} that path is "of the of": a valid bound, but a loose
one. Now give each word a Lagrange multiplier. Subtract it at each use of the word, and add it back
for each copy that is left. A true ordering's score does not change, so the bound holds at any
multipliers. With -2 for "of" and "the", and -12 for "zebra", avoiding "zebra" gains nothing, and
the bound is tight.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import lean, lean_kernel
from beamstar.recovery.bounds.sinkhorn import SmoothedDual, smooth
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import NONE, Automaton, Float64s, Integers
from beamstar.recovery.graph.counters import BREAKS, SPARE, Counters

_TABLE_WORK = 4_000_000  # The most arcs read for one table,
_LEAST_ROWS = 24  # unless that gives fewer rows than this.


class FutureCost(NamedTuple):
    """A prefix in `state` with k places left expects `table[k, state]`, plus the multipliers of
    what it has left. Past the last row, each further place adds `slope` to that row.
    """

    table: Float64s  # [rows, states]; row 0 is the automaton's `end`
    slope: float
    cost: Float64s  # [moves] the multipliers that a move subtracts; +inf for an impossible move
    multipliers: Float64s  # [counters]
    total: float  # the multipliers of the whole bag
    admissible: bool


@lean
def row_for(future: FutureCost, left: int) -> tuple[Float64s, float]:
    """The table's row for `left` places, and what to add to it."""
    row = min(left, len(future.table) - 1)
    return future.table[row], (left - row) * future.slope


def estimate(future: FutureCost, state: int, left: int) -> float:
    """The estimate for a prefix that has used nothing."""
    row = min(left, len(future.table) - 1)
    return float(future.table[row, state] + (left - row) * future.slope + future.total)


def lagrangian_bound(automaton: Automaton, counters: Counters, halt: Halt) -> FutureCost:
    """The Lagrangian bound at good multipliers."""
    return solve_dual(automaton, counters, halt)[0]


def solve_dual(
    automaton: Automaton, counters: Counters, halt: Halt
) -> tuple[FutureCost, SmoothedDual]:
    """The Lagrangian bound at good multipliers, and the solution that they come from."""
    dual = smooth(automaton, counters, halt)
    future = lagrangian(automaton, counters, dual.multipliers, halt)
    # At low temperature, floating-point cancellation can make the multipliers diverge.
    if estimate(future, automaton.start, counters.length) > 0:
        dual = smooth(automaton, counters, halt, may_freeze=False)
        future = lagrangian(automaton, counters, dual.multipliers, halt)
    return future, dual


def per_word(
    automaton: Automaton,
    counters: Counters,
    multipliers: Float64s,
    ending: float,
    *,
    admissible: bool,
) -> FutureCost:
    """The sum of the unused words' `multipliers`, plus `ending` for the last sentence end."""
    table = np.stack([automaton.end, np.full_like(automaton.end, ending)])
    return FutureCost(
        table,
        0.0,
        _costs(counters, multipliers),
        multipliers,
        float(multipliers @ counters.counts),
        admissible,
    )


def lagrangian(
    automaton: Automaton, counters: Counters, multipliers: Float64s, halt: Halt
) -> FutureCost:
    """Subtract each word's multiplier, and let words repeat. Admissible for any multipliers.

    The table holds the best walk of each length from each state. A large one is cut short.
    """
    states, cost = len(automaton.end), _costs(counters, multipliers)
    multiplier = np.append(np.minimum(cost[::2], cost[1::2]), np.inf)
    most = max(_LEAST_ROWS, _TABLE_WORK // (states + len(automaton.weight)))
    table = np.empty((1 + min(counters.length, most), states))
    # Where walks of only some lengths can end, a short table has no slope. Then let any walk end.
    for end in (automaton.end, np.where(automaton.end > -np.inf, automaton.end, 0.0)):
        table[0] = end
        scratch = _Scratch(
            *np.empty((2, states)), *np.zeros((2, states + len(multiplier)), np.int64)
        )
        rows, slope = _relax(automaton, counters, multiplier, table, scratch, halt), 0.0
        if rows <= counters.length:
            slope = _extend(table[:rows])
        if slope < np.inf:
            break
    table[0] = automaton.end
    return FutureCost(
        table[:rows],
        slope,
        cost,
        multipliers,
        float(multipliers @ counters.counts),
        admissible=True,
    )


def _extend(table: Float64s) -> float:
    """Make the last row one that bounds all later rows, given the slope that this returns.

    A step of the relaxation is monotone, convex, and commutes with adding a constant. So a step
    from the mean of several rows gains no more than their mean gain, which evens out cycles.
    """
    span = len(table) // 2
    alive = table[-1] > -np.inf
    mean = table[-1 - span : -1].mean(axis=0)
    lift = np.max(table[-1, alive] - mean[alive])
    if lift == np.inf:
        return np.inf
    slope = np.max(table[-1, alive] - table[-1 - span, alive]) / span
    table[-1] = mean + lift
    return float(slope)


def _costs(counters: Counters, multipliers: Float64s) -> Float64s:
    cost = np.empty(2 * len(counters.own_counter))
    _fill_costs(counters, multipliers, cost)
    return cost


@lean_kernel
def _fill_costs(counters: Counters, multipliers: Float64s, cost: Float64s) -> None:
    for symbol in range(len(counters.own_counter)):
        own_counter, extra = (
            counters.own_counter[symbol],
            multipliers[BREAKS] if counters.closes[symbol] else 0.0,
        )
        cost[2 * symbol] = multipliers[own_counter] + extra if own_counter != NONE else np.inf
        cost[2 * symbol + 1] = multipliers[SPARE] + extra if counters.spare[symbol] else np.inf


class _Scratch(NamedTuple):
    entering: Float64s  # [states] the next row, less the multiplier of the state's last word
    best: Float64s  # [states]
    choice: Integers  # [states] the symbol that gives `best`
    seen: Integers  # [symbols] the visit at which a symbol was last met


@lean
def _best_step(automaton: Automaton, state: int, scratch: _Scratch, visit: int) -> None:
    """Find the state's best step. Its parent's is known, and serves unless an arc overrides it."""
    best, choice, backoff, at = -np.inf, NONE, 0.0, state
    while True:
        for arc in range(automaton.first_arc[at], automaton.first_arc[at + 1]):
            symbol = automaton.symbol[arc]
            if at == state or scratch.seen[symbol] != visit:
                scratch.seen[symbol] = visit
                value = backoff + automaton.weight[arc] + scratch.entering[automaton.target[arc]]
                if value > best:
                    best, choice = value, symbol
        backoff += automaton.backoff[at]
        at = automaton.parent[at]
        if at == NONE or backoff + scratch.best[at] <= best:
            break
        if scratch.seen[scratch.choice[at]] != visit:
            best, choice = backoff + scratch.best[at], scratch.choice[at]
            break
    scratch.best[state], scratch.choice[state] = best, choice


@lean_kernel
def _relax(
    automaton: Automaton,
    counters: Counters,
    multiplier: Float64s,
    table: Float64s,
    scratch: _Scratch,
    halt: Halt,
) -> int:
    """Fill in the table from its first row. Returns its number of rows, fewer after a halt."""
    rows, states = table.shape
    for left in range(1, rows):
        for state in range(states):
            last = automaton.last[state]
            scratch.entering[state] = table[left - 1, state] - multiplier[last]
            if (
                counters.counts[BREAKS] == 1
                and last < len(counters.own_counter)
                and counters.closes[last]
                and left != counters.break_span[last]
            ):
                scratch.entering[state] = -np.inf  # The only sentence ends at the last place.
        for state in range(states):
            _best_step(automaton, state, scratch, left * states + state)
            table[left, state] = scratch.best[state]
        if left >= 4 and halted(halt):
            return left + 1
    return rows
