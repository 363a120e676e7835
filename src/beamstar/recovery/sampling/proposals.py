"""Which words are worth trying after each word.

A word's own scores would propose "the" after everything. So the scores of all pairs are scaled
until each word is proposed about as often as the bag holds it (Sinkhorn's iteration).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean_kernel
from beamstar.recovery.graph.automaton import NONE, Integers
from beamstar.recovery.sampling.context_model import (
    EMPTY,
    SENTENCE_START,
    ScoreRows,
    context_after,
)
from beamstar.recovery.sampling.objective import Objective, advance, document_end

_ROUNDS = 8
_EXPLORATION = 0.15  # The share of proposals that ignore the scores.
_DRAWS_PER_LABEL, _MOST_DRAWS = 16, 2048
_FORBIDDEN = -1e4  # Finite, so that weights can be subtracted.
_ABSENT = 0.02  # How much a symbol counts that the path does not use.


class Proposals(NamedTuple):
    """Which labels suit each symbol. The last row and label stand for the document's two ends."""

    followers: NDArray[np.int32]  # [symbols + 1, draws] labels, each as often as its probability
    prob: ScoreRows  # [symbols + 1, labels + 1]
    pair_weight: ScoreRows  # [symbols + 1, labels + 1] the label's best weight after the symbol


def proposals_for(objective: Objective, path: Integers, temperature: float) -> Proposals:
    """Proposals for chains near `path`."""
    space = objective.space
    symbols, labels = len(space.label), int(space.label.max()) + 1
    # Of the states that a symbol leads to, the first has the shortest history.
    state_after = np.full(symbols + 1, NONE)
    last, first_state = np.unique(space.automaton.last, return_index=True)
    state_after[last] = first_state
    state_after[symbols] = space.automaton.start
    prob = np.full((symbols + 1, labels + 1), -np.inf, np.float32)
    _score_pairs(objective, state_after, prob)

    is_open, pair_weight = (prob > -np.inf, np.maximum(prob, np.float32(_FORBIDDEN)))
    prob -= np.where(is_open.any(axis=1), prob.max(axis=1), 0)[:, None]
    prob = np.exp(np.maximum(prob / np.float32(temperature), -30)) * is_open + np.float32(1e-20)
    supply = (np.bincount(np.append(path, symbols)) + _ABSENT).astype(np.float32)
    demand = (np.bincount(np.append(space.label[path], labels)) + _ABSENT).astype(np.float32)
    for _ in range(_ROUNDS):  # Not `@`, whose sums depend on the number of threads.
        prob *= demand / np.einsum("ij,i->j", prob, supply)
        prob /= prob.sum(axis=1, keepdims=True)
    unscored = is_open * demand + np.float32(1e-20)
    prob = (1 - _EXPLORATION) * prob + _EXPLORATION * unscored / unscored.sum(axis=1, keepdims=True)

    prob = prob.astype(np.float32, copy=False)
    draws = min(_DRAWS_PER_LABEL * (labels + 1), _MOST_DRAWS)
    points = (np.arange(draws) + 0.5) / draws
    followers = [np.searchsorted(row, points) for row in prob.cumsum(axis=1, dtype=np.float64)]
    return Proposals(np.minimum(followers, labels).astype(np.int32), prob, pair_weight)


@lean_kernel
def _score_pairs(objective: Objective, state_after: Integers, scores: ScoreRows) -> None:
    """Each label's best weight after each symbol alone."""
    label, symbols = objective.space.label, objective.symbols
    for before in range(len(label) + 1):
        state, context = state_after[before], as_int(SENTENCE_START)
        if state == NONE:
            continue
        if before < len(label) and symbols.word[before] != NONE and not symbols.break_after[before]:
            context = context_after(objective.model, as_int(EMPTY), symbols.word[before])
        for symbol in range(len(label)):
            weight, _, _ = advance(objective, state, context, symbol)
            scores[before, label[symbol]] = max(scores[before, label[symbol]], weight)
        scores[before, -1] = document_end(objective, state, context)
