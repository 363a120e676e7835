"""What a chain samples: the n-gram automaton and a model of the bag's words, read side by side."""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean
from beamstar.recovery.graph.automaton import NONE, Booleans, Integers, step
from beamstar.recovery.graph.space import Space
from beamstar.recovery.sampling.context_model import (
    SENTENCE_START,
    ContextModel,
    context_after,
    score_in,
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
    return score_in(model, context, model.own.shape[1] - 1)


@lean
def document_end(objective: Objective, state: int, context: int) -> float:
    """The weight of stopping."""
    end = objective.space.automaton.end[state]
    if end == -np.inf:
        return end
    return objective.ngram_weight * end + _sentence_end(objective, context)
