"""The heuristics that add up a fixed score for each unused word."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import lean_kernel
from beamstar.ngram.model import NgramModel
from beamstar.ngram.trie import END, Trie
from beamstar.recovery.bounds.lagrangian import FutureCost, per_word
from beamstar.recovery.graph.automaton import NONE, Float64s
from beamstar.recovery.graph.counters import SPARE
from beamstar.recovery.problem import RecoveryProblem

_BEST_LOG_PROBS: WeakKeyDictionary[NgramModel, Float64s] = WeakKeyDictionary()


def admissible(problem: RecoveryProblem, lm: NgramModel) -> FutureCost:
    """Each word's highest log-probability under any history."""
    best = best_log_probs(lm)
    values = _best_weights(problem, best) + problem.breaks * max(best[END], 0.0)
    return _summed(problem, values, _best_end(problem), is_bound=True)


def empirical(problem: RecoveryProblem, lm: NgramModel, best_seen: Float64s) -> FutureCost:
    """Each word's highest log-probability in an earlier search. Not a bound."""
    values = np.where(best_seen > -np.inf, best_seen, _by_symbol(problem, best_log_probs(lm)))
    return _summed(problem, values, _best_end(problem), is_bound=False)


def unigram(problem: RecoveryProblem, lm: NgramModel) -> FutureCost:
    """Each word's unigram log-probability (Schmaltz, Rush and Shieber 2016). Not a bound."""
    values, spare = _by_symbol(problem, lm.trie.log_prob), problem.space.counters.spare
    typical = (
        np.average(values[spare], weights=np.exp(values[spare]) + 1e-300) if spare.any() else 0
    )
    return _summed(problem, values, 0.0, is_bound=False, spare_multiplier=typical)


def none(problem: RecoveryProblem, lm: NgramModel) -> FutureCost:
    """Zero, which is a bound unless the model can score a word above zero."""
    best = best_log_probs(lm)
    is_bound = max(best[END], _best_weights(problem, best).max()) <= 0
    return _summed(problem, np.zeros(len(problem.word)), 0.0, is_bound=bool(is_bound))


def best_log_probs(lm: NgramModel) -> Float64s:
    """An upper bound on each word's log-probability, from one scan of the model."""
    if lm not in _BEST_LOG_PROBS:
        best = np.full(lm.trie.level_start[1], -np.inf)
        _scan(lm.trie, best)
        _BEST_LOG_PROBS[lm] = best
    return _BEST_LOG_PROBS[lm]


@lean_kernel
def _scan(trie: Trie, best: Float64s) -> None:
    gained = 0.0  # The most that backing off to this level can add.
    for level in range(len(trie.level_start) - 2, -1, -1):
        start, stop = trie.level_start[level], trie.level_start[level + 1]
        highest = 0.0
        for node in range(start, min(stop, len(trie.backoff))):
            highest = max(highest, trie.backoff[node])
        gained += highest + max(trie.log_factor, 0.0)
        for node in range(start, stop):
            word = min(trie.word[node], len(best) - 1)
            best[word] = max(best[word], trie.log_prob[node] + gained)


def _by_symbol(problem: RecoveryProblem, by_word: NDArray[np.floating]) -> Float64s:
    return np.where(problem.word == NONE, 0.0, by_word[problem.word].astype(np.float64))


def _best_weights(problem: RecoveryProblem, best: Float64s) -> Float64s:
    return np.maximum(_by_symbol(problem, best), problem.best_as_clitic)


def _best_end(problem: RecoveryProblem) -> float:
    return float(problem.space.automaton.end.max())


def _summed(
    problem: RecoveryProblem,
    values: Float64s,
    ending: float,
    *,
    is_bound: bool,
    spare_multiplier: float | None = None,
) -> FutureCost:
    """Give each counter the best of its symbols' `values` as its multiplier."""
    counters = problem.space.counters
    multipliers = np.where(counters.counts > 0, -np.inf, 0.0)
    multipliers[:SPARE] = 0.0
    np.maximum.at(
        multipliers,
        counters.own_counter[counters.own_counter != NONE],
        values[counters.own_counter != NONE],
    )
    if counters.spare.any():
        multipliers[SPARE] = (
            values[counters.spare].max() if spare_multiplier is None else spare_multiplier
        )
    return per_word(problem.space.automaton, counters, multipliers, ending, admissible=is_bound)
