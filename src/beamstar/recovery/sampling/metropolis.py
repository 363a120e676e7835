"""Metropolis-Hastings over the orderings of a bag, whatever its kind.

A chain holds one ordering, and tries random moves on it:

    swap        we | the teacher | met | today      ->  we | met | the teacher | today
    exchange    the | bus | met the | teacher       ->  the | teacher | met the | bus
    replace     another sentence break, casing or stop word, at one position

The automaton forbids what the index does not allow, so every ordering of the chain has the index.
Few random moves are good, so the word after a cut is drawn from those that suit the word before
it, and the Hastings ratio takes that bias out again. Most moves that are left make a pair of words
far worse than those they part, and are turned down on that alone, before they are scored in full.
The second test allows for the first (delayed acceptance).
"""

import math

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import NONE, Float64s, Integers
from beamstar.recovery.graph.counters import SPARE
from beamstar.recovery.graph.space import Space, are_variants
from beamstar.recovery.sampling.chain import (
    Chain,
    below,
    label_at,
    new_chain,
    refresh,
    replace,
    replacement_gain,
    symbol_before,
    try_exchange,
    uniform,
)
from beamstar.recovery.sampling.objective import Objective
from beamstar.recovery.sampling.proposals import Proposals

_SWAPS, _EXCHANGES = 0.7, 0.2  # Shares of the moves; the rest replace a symbol.
_LONGEST_EXCHANGE = 3
_SLACK = 1.0  # The first test shrinks a move's log-odds, as pairs alone give them, by this much.


def sample(
    objective: Objective,
    proposals: Proposals,
    path: Integers,
    temperatures: Float64s,
    moves: int,
    seed: int,
    halt: Halt,
) -> tuple[Integers, Float64s]:
    """From `path`, try `moves` moves at each temperature. Returns the path and score after each."""
    length, chain = len(path), new_chain(path, proposals.prob.shape[1] - 1, seed)
    paths, scores = np.empty((len(temperatures), length), np.int64), np.empty(len(temperatures))
    with np.errstate(over="ignore"):  # The generator wraps around, also when it runs as Python.
        _run(objective, proposals, chain, temperatures, moves, paths, scores, halt)
    return paths, scores


@lean
def _draw_cut(objective: Objective, proposals: Proposals, chain: Chain, cut: int) -> int:
    """A cut whose right side suits the left side of `cut`, or NONE."""
    draws = proposals.followers[symbol_before(objective, chain, cut)]
    label = draws[below(chain, len(draws))]
    first, stop = chain.first_use[label], chain.first_use[label + 1]
    return chain.uses[first + below(chain, stop - first)] if stop > first else NONE


@lean
def _prob(objective: Objective, proposals: Proposals, chain: Chain, left: int, right: int) -> float:
    """The probability that `_draw_cut` gives `right` for `left`."""
    label = label_at(objective, chain, right)
    uses = chain.first_use[label + 1] - chain.first_use[label]
    return proposals.prob[symbol_before(objective, chain, left), label] / uses


@lean
def _propose_swap(
    objective: Objective, proposals: Proposals, chain: Chain
) -> tuple[int, int, int, int, float]:
    """Cuts for `try_exchange` with nothing between the runs, and the Hastings ratio or 0."""
    one = below(chain, len(chain.positions))
    two = _draw_cut(objective, proposals, chain, one)
    three = NONE if two == NONE else _draw_cut(objective, proposals, chain, two)
    if three == NONE or int(one < two) + int(two < three) + int(three < one) != 2:
        return one, one, one, one, 0.0  # The cuts are not in cyclic order.
    # Any two of a move's three new adjacencies propose it, and any two of the old ones undo it.
    new_sum = new_pairs = old_sum = old_pairs = 0.0
    for left, right in ((one, two), (two, three), (three, one)):
        new = _prob(objective, proposals, chain, left, right)
        old = _prob(objective, proposals, chain, left, left)
        new_pairs, new_sum = new_pairs + new * new_sum, new_sum + new
        old_pairs, old_sum = old_pairs + old * old_sum, old_sum + old
    low, high = min(one, two, three), max(one, two, three)
    middle = one + two + three - low - high
    return low, middle, middle, high, old_pairs / new_pairs


@lean
def _propose_exchange(
    objective: Objective, proposals: Proposals, chain: Chain
) -> tuple[int, int, int, int, float]:
    """Cuts around two short runs that stand apart, and the Hastings ratio or 0."""
    one = below(chain, len(chain.scratch))
    two = _draw_cut(objective, proposals, chain, one)
    low, high = min(one, two), max(one, two)
    low_stop = low + 1 + as_int(uniform(chain) ** 2 * _LONGEST_EXCHANGE)
    high_stop = high + 1 + as_int(uniform(chain) ** 2 * _LONGEST_EXCHANGE)
    if two == NONE or low_stop >= high or high_stop > len(chain.scratch):
        return one, one, one, one, 0.0
    new = old = 0.0
    for left, right in ((one, two), (two, one)):
        new += _prob(objective, proposals, chain, left, right)
        old += _prob(objective, proposals, chain, left, left)
    return low, low_stop, high, high_stop, old / new


@lean
def _pair_gain(
    objective: Objective, proposals: Proposals, chain: Chain, cuts: tuple[int, int, int, int]
) -> float:
    """What an exchange gains at its adjacencies, if each word saw only the one before it."""
    first, first_stop, second, second_stop = cuts
    gain = _rejoined(objective, proposals, chain, first, second)
    gain += _rejoined(objective, proposals, chain, first_stop, second_stop)
    if first_stop == second:
        return gain + _rejoined(objective, proposals, chain, second_stop, first)
    gain += _rejoined(objective, proposals, chain, second_stop, first_stop)
    return gain + _rejoined(objective, proposals, chain, second, first)


@lean
def _rejoined(
    objective: Objective, proposals: Proposals, chain: Chain, left: int, right: int
) -> float:
    """What the left side of one cut gains by taking the right side of another."""
    weights = proposals.pair_weight[symbol_before(objective, chain, left)]
    return weights[label_at(objective, chain, right)] - weights[label_at(objective, chain, left)]


@lean
def _draw_variant(space: Space, chain: Chain, symbol: int) -> int:
    """A symbol that differs only in its sentence break or casing, or NONE."""
    first, stop = symbol, symbol + 1
    while are_variants(space, symbol, first - 1):
        first -= 1
    while are_variants(space, symbol, stop):
        stop += 1
    if stop - first == 1:
        return NONE
    variant = first + below(chain, stop - first - 1)
    return variant + (variant >= symbol)


@lean
def _try_variant(objective: Objective, chain: Chain, least_gain: float) -> None:
    """Add or remove a sentence break; or move one, where their number is known."""
    space, length, closes = objective.space, len(chain.scratch), objective.space.counters.closes
    position = below(chain, length)
    symbol = as_int(chain.positions[position].symbol)
    variant = _draw_variant(space, chain, symbol)
    if variant == NONE:
        return
    gain = replacement_gain(objective, chain, position, variant)
    if closes[variant] == closes[symbol]:
        if gain > least_gain:
            replace(objective, chain, position, variant)
        return
    other = below(chain, length)
    other_symbol = as_int(chain.positions[other].symbol)
    other_variant = _draw_variant(space, chain, other_symbol)
    if gain == -np.inf or other_variant == NONE:
        return
    if closes[other_symbol] == closes[variant] and closes[other_variant] == closes[symbol]:
        replace(objective, chain, position, variant)
        if gain + replacement_gain(objective, chain, other, other_variant) > least_gain:
            position, symbol = other, other_variant
        replace(objective, chain, position, symbol)


@lean
def _try_filler(objective: Objective, chain: Chain, least_gain: float) -> None:
    """Put another word in a place that the index leaves open."""
    space, counters = objective.space, objective.space.counters
    position, new = below(chain, len(chain.scratch)), below(chain, len(space.label))
    old = as_int(chain.positions[position].symbol)
    if not (counters.spare[old] and counters.spare[new]):
        return
    label, counter = space.label[old], counters.own_counter[old]
    uses = 0  # A known run may have the same label, but has counters of its own.
    for use in chain.uses[chain.first_use[label] : chain.first_use[label + 1]]:
        uses += counters.own_counter[chain.positions[use].symbol] == counter
    is_needed = counter != NONE and uses <= counters.counts[counter]
    if is_needed or counters.closes[old] != counters.closes[new]:
        return
    if replacement_gain(objective, chain, position, new) > least_gain:
        replace(objective, chain, position, new)


@lean
def _move(objective: Objective, proposals: Proposals, chain: Chain, temperature: float) -> None:
    kind = uniform(chain)
    if kind < _SWAPS:
        first, first_stop, second, second_stop, ratio = _propose_swap(objective, proposals, chain)
    elif kind < _SWAPS + _EXCHANGES:
        first, first_stop, second, second_stop, ratio = _propose_exchange(
            objective, proposals, chain
        )
    else:
        least_gain = temperature * math.log(uniform(chain))
        if objective.space.counters.counts[SPARE] and uniform(chain) < 0.8:
            _try_filler(objective, chain, least_gain)
        else:
            _try_variant(objective, chain, least_gain)
        return
    if ratio == 0:
        return
    cuts, log_ratio = (first, first_stop, second, second_stop), math.log(ratio)
    odds = _pair_gain(objective, proposals, chain, cuts) / temperature + log_ratio
    odds -= min(max(odds, -_SLACK), _SLACK)  # The move back gets the opposite, as it must.
    if odds < 0 and uniform(chain) > math.exp(odds):
        return
    least_gain = temperature * (math.log(uniform(chain)) - log_ratio + odds)
    try_exchange(objective, chain, cuts, least_gain)


@lean_kernel
def _run(
    objective: Objective,
    proposals: Proposals,
    chain: Chain,
    temperatures: Float64s,
    moves: int,
    paths: Integers,
    scores: Float64s,
    halt: Halt,
) -> None:
    refresh(objective, chain)
    for number in range(len(temperatures)):
        for _ in range(moves):
            if halted(halt):
                break
            _move(objective, proposals, chain, temperatures[number])
        scores[number] = 0.0
        for at in chain.positions:
            scores[number] += at.weight
        for position in range(len(chain.scratch)):
            paths[number, position] = chain.positions[position].symbol
