"""A future cost for the neural beam: the Lagrangian bound over n-grams and the model's own bigrams.

The neural model reads each word of the bag alone, which says how well any other follows it. That
covers names and numbers, which an n-gram model often lacks.
"""

import numpy as np

from beamstar.recovery.bounds.lagrangian import FutureCost, lagrangian_bound
from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import (
    NONE,
    Automaton,
    Float64s,
    arc_sources,
    first_arcs,
    step_each,
)
from beamstar.recovery.neural.task import NeuralTask

# The future cost stands in for the neural score with this mix of n-grams and neural bigrams. It is
# scaled down because a model with its whole context tells words apart less than either. Tuned on
# sentences from the speeches and the books.
_NGRAM_SHARE, _BIGRAM_SHARE, SCALE = 0.35, 0.6, 0.9


def blended_future_cost(task: NeuralTask, halt: Halt) -> FutureCost:
    """An estimate of what the rest of a document scores, before `SCALE`."""
    bigrams = _BIGRAM_SHARE * _symbol_bigrams(task)
    guide = _blended(task.space.automaton, _NGRAM_SHARE + task.ngram_weight, bigrams)
    return lagrangian_bound(guide, task.space.counters, halt)


def _symbol_bigrams(task: NeuralTask) -> Float64s:
    """The log-probability of each symbol after each other; the last row is after the start."""
    word, before, after = task.symbols
    writer = task.writer
    after_word = np.vstack([np.log(writer.probs.bigrams), writer.next_words(writer.start)])
    ending = np.append(after_word[:-1, -1], 0.0)  # The last row, NONE, is a sentence's start.
    last = np.append(np.where(after, NONE, word), NONE)[:, None]
    scores = np.where(word == NONE, 0.0, after_word[np.where(before, NONE, last), word])
    return scores + before * ending[last] + after * ending[word]


def _blended(automaton: Automaton, ngram_share: float, bigrams: Float64s) -> Automaton:
    """The same states, with weights `ngram_share * weight + bigrams[last symbol, symbol]`."""
    states, symbols = len(automaton.end), bigrams.shape[1]
    source, symbol = arc_sources(automaton), automaton.symbol.astype(np.int64)
    target, weight = automaton.target, automaton.weight
    # A root knows no last symbol. So each state that backs off to one gets an arc for each symbol.
    parent = automaton.parent
    knows_last = automaton.last < symbols
    knows_last[automaton.start] = True
    shallow = np.flatnonzero(knows_last & (parent != NONE) & ~knows_last[parent])
    every, each = np.repeat(shallow, symbols), np.tile(np.arange(symbols), len(shallow))
    inherited, after = step_each(automaton, every, each)
    is_open = inherited > -np.inf
    source, symbol = np.append(source, every[is_open]), np.append(symbol, each[is_open])
    target = np.append(target, after[is_open].astype(np.uint32))
    weight = np.append(weight, inherited[is_open])
    _, kept = np.unique(source * symbols + symbol, return_index=True)  # A state's own arc is first.
    source, symbol = source[kept], symbol[kept]
    parent = parent.copy()
    parent[shallow] = NONE
    return automaton._replace(
        first_arc=first_arcs(source, states),
        symbol=symbol.astype(np.uint32),
        target=target[kept],
        weight=ngram_share * weight[kept] + bigrams[automaton.last[source], symbol],
        parent=parent,
        backoff=ngram_share * automaton.backoff,
        end=ngram_share * automaton.end,
    )
