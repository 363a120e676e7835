"""Metropolis-Hastings over the orderings of a bag, whatever its kind.

A chain holds one ordering, and tries random moves on it:

    swap        we | the teacher | met | today      ->  we | met | the teacher | today
    exchange    the | bus | met the | teacher       ->  the | teacher | met the | bus
    replace     another sentence break, casing or stop word, at one position

A move is scored by reading on from each new joint until the models are back in their old states.
The automaton forbids what the index does not allow, so every ordering of the chain has the index.
Few random moves are good, so the next word at a joint is drawn from those that suit the word before
it, and the Hastings ratio takes that bias out again.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import (
    NONE,
    Booleans,
    Float64s,
    Integers,
    Records,
    record_type,
    step,
)
from beamstar.recovery.graph.counters import MIX, SPARE
from beamstar.recovery.graph.space import Space, are_twins
from beamstar.recovery.sampling.context_model import (
    SENTENCE_START,
    ContextModel,
    ScoreRows,
    context_after,
    score_in,
)

_SWAPS, _EXCHANGES = 0.7, 0.2  # Shares of the moves; the rest replace a symbol.
_LONGEST_EXCHANGE = 3

_POSITION = record_type(
    [
        ("weight", np.float64),  # of the symbol, from the states before it
        ("symbol", np.int32),
        ("state", np.int32),  # of the automaton, before the symbol
        ("context", np.int32),
        ("next_state", np.int32),
        ("next_context", np.int32),
    ],
    align=True,
)


class SymbolWords(NamedTuple):
    """What each symbol adds to the text, for a model of words."""

    word: Integers  # [symbols] or NONE
    break_before: Booleans  # [symbols]
    break_after: Booleans  # [symbols]

    def sentences(self, path: Integers) -> list[tuple[int, ...]]:
        """The words of each sentence of `path`."""
        words = self.word[path]
        cuts = np.flatnonzero(self.break_before[path][1:] | self.break_after[path][:-1]) + 1
        parts = (tuple(part[part != NONE].tolist()) for part in np.split(words, cuts))
        return [part for part in parts if part]


class Objective(NamedTuple):
    """An ordering scores `ngram_weight` times its n-gram score, plus its score under `model`."""

    space: Space
    ngram_weight: float
    model: ContextModel
    symbols: SymbolWords
    sentence_bonus: float


class Proposals(NamedTuple):
    """Which labels suit each symbol. The last row and label stand for the document's two ends."""

    followers: NDArray[np.int32]  # [symbols + 1, draws] labels, each as often as its chance
    chance: ScoreRows  # [symbols + 1, labels + 1]


class _Chain(NamedTuple):
    positions: Records  # [length + 1]; the last one is the end of the document
    scratch: Records  # [length]
    first_use: Integers  # [labels + 2] where each label's positions start in `uses`
    uses: Integers  # [length + 1]
    random: NDArray[np.uint64]  # [1]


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
    length, labels = len(path), proposals.chance.shape[1] - 1
    positions = np.zeros(length + 1, _POSITION)
    positions["symbol"][:length], positions["state"] = path, NONE
    chain = _Chain(
        positions,
        np.empty(length, _POSITION),
        np.empty(labels + 2, np.int64),
        np.empty(length + 1, np.int64),
        np.random.SeedSequence(seed).generate_state(1, np.uint64).astype(np.uint64),
    )
    paths, scores = np.empty((len(temperatures), length), np.int64), np.empty(len(temperatures))
    with np.errstate(over="ignore"):  # The generator wraps around, also when it runs as Python.
        _run(objective, proposals, chain, temperatures, moves, paths, scores, halt)
    return paths, scores


@lean
def _uniform(chain: _Chain) -> float:
    """A number above 0 and below 1, by SplitMix64."""
    chain.random[0] += MIX
    bits = chain.random[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (as_int(bits >> np.uint64(12)) + 0.5) / 2.0**52


@lean
def _below(chain: _Chain, stop: int) -> int:
    return as_int(_uniform(chain) * stop)


@lean
def advance(objective: Objective, state: int, context: int, symbol: int) -> tuple[float, int, int]:
    """The weight of `symbol`, and the automaton's state and the context after it."""
    weight, state = step(objective.space.automaton, state, symbol)
    if weight == -np.inf:
        return weight, state, context
    weight *= objective.ngram_weight
    model, word = objective.model, objective.symbols.word[symbol]
    if objective.symbols.break_before[symbol]:
        weight, context = weight + _sentence_end(objective, context), as_int(SENTENCE_START)
    if word != NONE:
        weight += score_in(model, context, word)
        context = context_after(model, context, word)
    if objective.symbols.break_after[symbol]:
        weight, context = weight + _sentence_end(objective, context), as_int(SENTENCE_START)
    return weight, state, context


@lean
def _sentence_end(objective: Objective, context: int) -> float:
    if context == SENTENCE_START:
        return 0.0
    model = objective.model
    return score_in(model, context, model.own.shape[1] - 1) + objective.sentence_bonus


@lean
def document_end(objective: Objective, state: int, context: int) -> float:
    """The weight of stopping."""
    end = objective.space.automaton.end[state]
    if end == -np.inf:
        return end
    return objective.ngram_weight * end + _sentence_end(objective, context)


@lean
def _label_at(objective: Objective, chain: _Chain, position: int) -> int:
    if position == len(chain.scratch):
        return len(chain.first_use) - 2
    return objective.space.label[chain.positions[position].symbol]


@lean_kernel
def _refresh(objective: Objective, chain: _Chain) -> None:
    """Score again the positions whose states have changed, and list each label's positions."""
    length, first_use = len(chain.scratch), chain.first_use
    state, context = objective.space.automaton.start, as_int(SENTENCE_START)
    for at in chain.positions[:length]:
        if at.state != state or at.context != context:
            at.state, at.context = state, context
            at.weight, at.next_state, at.next_context = advance(
                objective, state, context, as_int(at.symbol)
            )
        state, context = as_int(at.next_state), as_int(at.next_context)
    end = chain.positions[length]
    end.state, end.context, end.weight = state, context, document_end(objective, state, context)
    first_use[:] = 0
    for position in range(length + 1):
        first_use[_label_at(objective, chain, position)] += 1
    for label in range(1, len(first_use)):
        first_use[label] += first_use[label - 1]
    for position in range(length + 1):
        label = _label_at(objective, chain, position)
        first_use[label] -= 1
        chain.uses[first_use[label]] = position


@lean
def _run_gain(
    objective: Objective, chain: _Chain, state: int, context: int, start: int, stop: int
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
def _symbol_before(objective: Objective, chain: _Chain, cut: int) -> int:
    return as_int(chain.positions[cut - 1].symbol) if cut else len(objective.space.label)


@lean
def _draw_cut(objective: Objective, proposals: Proposals, chain: _Chain, cut: int) -> int:
    """A cut whose right side suits the left side of `cut`, or NONE."""
    draws = proposals.followers[_symbol_before(objective, chain, cut)]
    label = draws[_below(chain, len(draws))]
    first, stop = chain.first_use[label], chain.first_use[label + 1]
    return chain.uses[first + _below(chain, stop - first)] if stop > first else NONE


@lean
def _chance(
    objective: Objective, proposals: Proposals, chain: _Chain, left: int, right: int
) -> float:
    """The chance that `_draw_cut` gives `right` for `left`."""
    label = _label_at(objective, chain, right)
    uses = chain.first_use[label + 1] - chain.first_use[label]
    return proposals.chance[_symbol_before(objective, chain, left), label] / uses


@lean
def _propose_swap(
    objective: Objective, proposals: Proposals, chain: _Chain
) -> tuple[int, int, int, int, float]:
    """Cuts for `_try_exchange` with nothing between the runs, and the Hastings ratio or 0."""
    one = _below(chain, len(chain.positions))
    two = _draw_cut(objective, proposals, chain, one)
    three = NONE if two == NONE else _draw_cut(objective, proposals, chain, two)
    if three == NONE or int(one < two) + int(two < three) + int(three < one) != 2:
        return one, one, one, one, 0.0  # The cuts are not in cyclic order.
    # Any two of a move's three new joints propose it, and any two of the old ones undo it.
    new_sum = new_pairs = old_sum = old_pairs = 0.0
    for left, right in ((one, two), (two, three), (three, one)):
        new = _chance(objective, proposals, chain, left, right)
        old = _chance(objective, proposals, chain, left, left)
        new_pairs, new_sum = new_pairs + new * new_sum, new_sum + new
        old_pairs, old_sum = old_pairs + old * old_sum, old_sum + old
    low, high = min(one, two, three), max(one, two, three)
    middle = one + two + three - low - high
    return low, middle, middle, high, old_pairs / new_pairs


@lean
def _propose_exchange(
    objective: Objective, proposals: Proposals, chain: _Chain
) -> tuple[int, int, int, int, float]:
    """Cuts around two short runs that stand apart, and the Hastings ratio or 0."""
    one = _below(chain, len(chain.scratch))
    two = _draw_cut(objective, proposals, chain, one)
    low, high = min(one, two), max(one, two)
    low_stop = low + 1 + as_int(_uniform(chain) ** 2 * _LONGEST_EXCHANGE)
    high_stop = high + 1 + as_int(_uniform(chain) ** 2 * _LONGEST_EXCHANGE)
    if two == NONE or low_stop >= high or high_stop > len(chain.scratch):
        return one, one, one, one, 0.0
    new = old = 0.0
    for left, right in ((one, two), (two, one)):
        new += _chance(objective, proposals, chain, left, right)
        old += _chance(objective, proposals, chain, left, left)
    return low, low_stop, high, high_stop, old / new


@lean
def _try_exchange(
    objective: Objective, chain: _Chain, cuts: tuple[int, int, int, int], least_gain: float
) -> bool:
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
            return False
    if not total > least_gain:
        return False
    size = 0
    for start, stop in runs[:3]:
        for position in range(start, stop):
            chain.scratch[size] = chain.positions[position]
            size += 1
    for offset in range(size):
        chain.positions[first + offset] = chain.scratch[offset]
    return True


@lean_kernel
def _replacement_gain(objective: Objective, chain: _Chain, position: int, symbol: int) -> float:
    at = chain.positions[position]
    weight, state, context = advance(objective, as_int(at.state), as_int(at.context), symbol)
    if weight == -np.inf:
        return weight
    rest, _, _ = _run_gain(objective, chain, state, context, position + 1, len(chain.positions))
    return weight - at.weight + rest


@lean
def _replace(objective: Objective, chain: _Chain, position: int, symbol: int) -> None:
    chain.positions[position].symbol, chain.positions[position].state = symbol, NONE
    _refresh(objective, chain)


@lean
def _draw_twin(space: Space, chain: _Chain, symbol: int) -> int:
    """A symbol that differs only in its sentence break or casing, or NONE."""
    first, stop = symbol, symbol + 1
    while are_twins(space, symbol, first - 1):
        first -= 1
    while are_twins(space, symbol, stop):
        stop += 1
    if stop - first == 1:
        return NONE
    twin = first + _below(chain, stop - first - 1)
    return twin + (twin >= symbol)


@lean
def _try_twin(objective: Objective, chain: _Chain, least_gain: float) -> None:
    """Add or remove a sentence break; or move one, where their number is known."""
    space, length, closes = objective.space, len(chain.scratch), objective.space.counters.closes
    position = _below(chain, length)
    symbol = as_int(chain.positions[position].symbol)
    twin = _draw_twin(space, chain, symbol)
    if twin == NONE:
        return
    gain = _replacement_gain(objective, chain, position, twin)
    if closes[twin] == closes[symbol]:
        if gain > least_gain:
            _replace(objective, chain, position, twin)
        return
    other = _below(chain, length)
    other_symbol = as_int(chain.positions[other].symbol)
    other_twin = _draw_twin(space, chain, other_symbol)
    if gain == -np.inf or other_twin == NONE:
        return
    if closes[other_symbol] == closes[twin] and closes[other_twin] == closes[symbol]:
        _replace(objective, chain, position, twin)
        if gain + _replacement_gain(objective, chain, other, other_twin) > least_gain:
            position, symbol = other, other_twin
        _replace(objective, chain, position, symbol)


@lean
def _try_filler(objective: Objective, chain: _Chain, least_gain: float) -> None:
    """Put another word in a place that the index leaves open."""
    space, counters = objective.space, objective.space.counters
    position, new = _below(chain, len(chain.scratch)), _below(chain, len(space.label))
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
    if _replacement_gain(objective, chain, position, new) > least_gain:
        _replace(objective, chain, position, new)


@lean
def _move(objective: Objective, proposals: Proposals, chain: _Chain, temperature: float) -> None:
    kind = _uniform(chain)
    if kind < _SWAPS:
        first, first_stop, second, second_stop, ratio = _propose_swap(objective, proposals, chain)
    elif kind < _SWAPS + _EXCHANGES:
        first, first_stop, second, second_stop, ratio = _propose_exchange(
            objective, proposals, chain
        )
    else:
        least_gain = temperature * math.log(_uniform(chain))
        if objective.space.counters.counts[SPARE] and _uniform(chain) < 0.8:
            _try_filler(objective, chain, least_gain)
        else:
            _try_twin(objective, chain, least_gain)
        return
    if ratio > 0:
        least_gain = temperature * math.log(_uniform(chain) / ratio)
        if _try_exchange(objective, chain, (first, first_stop, second, second_stop), least_gain):
            _refresh(objective, chain)


@lean_kernel
def _run(
    objective: Objective,
    proposals: Proposals,
    chain: _Chain,
    temperatures: Float64s,
    moves: int,
    paths: Integers,
    scores: Float64s,
    halt: Halt,
) -> None:
    _refresh(objective, chain)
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
