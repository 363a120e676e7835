"""Fit the weights of the features on the examples themselves, leaving one out at a time.

The example that is left out becomes a bag, and the others adapt the model to it. At each of its
places, its true order competes with *rivals* that swap two runs of words from there on. The weights
maximise the probability of the true orders (a pseudo-likelihood). Their Gaussian prior is centred
on the weights that suit many kinds of text, which `scripts/fit_examples.py` fits.

The first weight is the base model's own. A bonus is the features' weighted sum, divided by it.
"""

import json
from collections import Counter
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from beamstar.ngram.model import NgramModel
from beamstar.ngram.query.scoring import score_ids
from beamstar.ngram.trie import END, START
from beamstar.recovery.adaptation.features import FEATURES, NgramFeatures
from beamstar.recovery.adaptation.index import FIRST_WORD, ExampleIndex
from beamstar.recovery.adaptation.table import BITS, ORDER
from beamstar.recovery.evidence.pair_scores import pair_scores
from beamstar.recovery.graph.automaton import Float64s, Integers
from beamstar.recovery.options import MAX_WORDS

PRIOR = Path(__file__).with_name("prior.json")

_PRECISION = 30.0  # Of the prior, for each weight.
_LEAST_BASE_WEIGHT = 0.1  # The base model still orders what the examples say nothing about.
# With few examples the usual overlap is taken to be high, so that their chance phrases count in
# full only for bags that are very like them. At so many examples, their own overlaps count half.
_HIGH_OVERLAP, _FEW_EXAMPLES = 0.5, 5.5
_FADING = 4  # Below the usual overlap, the weights fall as this power of a bag's.
_WINDOW = 24  # The most words that a swap spans.
_RIVALS = 8  # At each place, the swaps that score best by their pairs of words.
_PLACES, _PLACES_AN_EXAMPLE = 1_000, 96  # More would hardly change so few weights.
_NEWTON_STEPS, _CONVERGED = 12, 1e-3


class FittedWeights(NamedTuple):
    """What was fitted on the examples."""

    of_features: Float64s
    usual_overlap: float
    """About three quarters of the examples overlap another at least so much."""

    def for_bag(self, overlap: float) -> Float64s:
        """The weights for a bag whose nearest example overlaps it so much.

        They were fitted on texts of the examples' own kind, so they fade for a bag of another.
        """
        return self.of_features * min(1.0, overlap / self.usual_overlap) ** _FADING


class HeldOut(NamedTuple):
    """What leaving out some examples showed."""

    margins: Float64s
    """[places, rivals, 1 + features] how far each rival's base score and features exceed those of
    the true order. NaN where a place has fewer rivals."""
    overlaps: list[float]
    """Of each with its nearest other example."""


@cache
def prior_weights() -> Float64s:
    """The centre of the prior."""
    return np.array(json.loads(PRIOR.read_text()))


def fit_weights(index: ExampleIndex) -> FittedWeights:
    """The weights that suit these examples."""
    margins, overlaps = leave_out(index, prior_weights())
    weights = most_probable(margins, prior_weights(), _PRECISION)
    own_share = len(overlaps) ** 2 / (len(overlaps) ** 2 + _FEW_EXAMPLES**2)
    usual = own_share * np.quantile(overlaps or [0], 0.25) + (1 - own_share) * _HIGH_OVERLAP
    return FittedWeights(weights[1:] / max(weights[0], _LEAST_BASE_WEIGHT), float(usual))


def leave_out(index: ExampleIndex, weights: Float64s) -> HeldOut:
    """Leave out each of a sample of the examples. `weights` choose the rivals."""
    margins, overlaps, places = [np.empty((0, _RIVALS, 1 + FEATURES))], [], 0
    for example in np.random.default_rng(0).permutation(len(index.examples)).tolist():
        if places >= _PLACES:
            break
        words = index.examples[example][:MAX_WORDS]
        places += min(len(words), _PLACES_AN_EXAMPLE)
        counts = Counter(words)
        bag = index.bag_words(list(counts), range(len(counts)), list(counts.values()))
        near = index.nearest(bag, example)
        if not len(near.examples):
            continue
        overlaps.append(near.overlap[0])
        scorer = _OrderScorer(index.lm, bag.base_id, index.features(bag, near))
        number = {word: number for number, word in enumerate(counts, FIRST_WORD)}
        text = np.array([START, *map(number.get, words), END])
        starts = range(1, min(len(words), _PLACES_AN_EXAMPLE), _WINDOW)
        margins += [_margins(scorer, text, start, weights) for start in starts]
    return HeldOut(np.concatenate(margins), overlaps)


class _OrderScorer:
    """The base score and the features of any order of one bag's words."""

    def __init__(self, lm: NgramModel, base_id: Integers, features: NgramFeatures) -> None:
        self._lm, self._base_id = lm, base_id
        ngrams = features.table.ngrams[: len(features.values)]
        order = np.argsort(ngrams)
        self._ngrams = np.append(ngrams[order], np.iinfo(np.int64).max)
        self._values = np.vstack([features.values[order], np.zeros(FEATURES)])

    def _features(self, ngrams: Integers) -> Float64s:
        rows = np.searchsorted(self._ngrams, ngrams)
        return self._values[np.where(self._ngrams[rows] == ngrams, rows, -1)]

    def of_pairs(self, left: Integers, right: Integers) -> Float64s:
        """[left, right, 1 + features] of each word after each other."""
        firsts, seconds = np.repeat(left, len(right)), np.tile(right, len(left))
        base = pair_scores(self._lm, self._base_id[firsts], self._base_id[seconds])[0]
        columns = np.column_stack([base, self._features(firsts << BITS | seconds)])
        return columns.reshape(len(left), len(right), -1)

    def of_texts(self, texts: Integers) -> Float64s:
        """[texts, 1 + features] of the words of each row."""
        ids = self._base_id[texts].reshape(-1)
        base = score_ids(self._lm.trie, ids, np.arange(0, len(ids) + 1, texts.shape[1])).log_probs
        sums, ngrams = np.zeros((len(texts), FEATURES)), texts
        for length in range(2, ORDER + 1):
            ngrams = ngrams[:, :-1] << BITS | texts[:, length - 1 :]
            sums += np.einsum("tnf->tf", self._features(ngrams))
        return np.column_stack([base.reshape(texts.shape).sum(axis=1), sums])


@cache
def _swaps(size: int) -> tuple[Integers, Integers]:
    """Each `i < j < k` for the swap of `[i:j]` and `[j:k]`, by `i`; and where each `i` starts."""
    cuts = np.array(list(combinations(range(size + 1), 3))).T.copy()
    return cuts, np.searchsorted(cuts[0], np.arange(size))


def _margins(scorer: _OrderScorer, text: Integers, start: int, weights: Float64s) -> Float64s:
    """`HeldOut.margins` for the swaps within a window of `text` that begins at `start`."""
    size, before = min(_WINDOW, len(text) - 1 - start), min(start, ORDER - 1)
    words = text[start - before : start + size + ORDER - 1]
    pairs = scorer.of_pairs(words[before - 1 :][: size + 1], words[before:][: size + 1])
    joined = np.einsum("abf,f", pairs, weights)  # The word before cut a, and the one after cut b.
    joined = joined - joined.diagonal()[:, np.newaxis]
    cuts, firsts = _swaps(size)
    gains = joined[cuts[0], cuts[1]] + joined[cuts[2], cuts[0]] + joined[cuts[1], cuts[2]]
    ranks = firsts[:-1, np.newaxis] + np.arange(_RIVALS)
    chosen = np.lexsort((-gains, cuts[0])).take(ranks.reshape(-1), mode="clip")
    i, j, k = before + cuts[:, chosen, np.newaxis]
    at = np.arange(len(words))
    rivals = words[np.where((at < i) | (at >= k), at, i + (at + j - 2 * i) % (k - i))]
    totals = scorer.of_texts(np.vstack([words, rivals]))
    margins = (totals[1:] - totals[0]).reshape(*ranks.shape, -1)
    is_same = (rivals == words).all(axis=1).reshape(ranks.shape)
    margins[is_same | (ranks >= firsts[1:, np.newaxis])] = np.nan
    return margins


def most_probable(margins: Float64s, prior: Float64s, precision: float) -> Float64s:
    """The weights of the highest posterior probability, by Newton's method on a convex loss."""
    is_rival, margins, weights = ~np.isnan(margins[..., 0]), np.nan_to_num(margins), prior

    def loss_at(weights: Float64s) -> tuple[float, Float64s]:
        scores = np.where(is_rival, np.einsum("prf,f", margins, weights), -np.inf)
        totals = np.logaddexp(0, np.logaddexp.reduce(scores, axis=1))
        penalty = precision * np.square(weights - prior).sum() / 2
        return totals.sum() + penalty, np.exp(scores - totals[:, np.newaxis])

    loss, probs = loss_at(weights)
    for _ in range(_NEWTON_STEPS):  # Not `@`, whose sums depend on the number of threads.
        weighted = margins * probs[..., np.newaxis]
        means = weighted.sum(axis=1)
        hessian = np.einsum("prf,prg", weighted, margins) - np.einsum("pf,pg", means, means)
        gradient = means.sum(axis=0) + precision * (weights - prior)
        step = np.linalg.solve(hessian + precision * np.eye(len(prior)), gradient)
        while (tried := loss_at(weights - step))[0] > loss + _CONVERGED:
            step /= 2
        weights, gain, (loss, probs) = weights - step, loss - tried[0], tried
        if gain < _CONVERGED:
            break
    return weights
