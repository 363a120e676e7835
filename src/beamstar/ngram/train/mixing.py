"""Linear interpolation of two backoff models, as one backoff model.

The mixture lists each n-gram that either part lists, with the weighted sum of their probabilities.
Each context's backoff is then set so that the context sums to 1.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from beamstar.ngram.arrays import Floats, Ints, spans
from beamstar.ngram.formats.arpa_writer import ngrams_of
from beamstar.ngram.formats.store import Contents, describe_words
from beamstar.ngram.formats.trie_builder import SortedLevel, build_trie, sort_levels
from beamstar.ngram.query.scoring import score_ids
from beamstar.ngram.train.smoothing import START_LOG_PROB
from beamstar.ngram.trie import START, UNKNOWN, Trie
from beamstar.ngram.vocabulary import Vocabulary, build_table

LACKING = -1
"""The id of a word in a part that lacks it."""

_BLOCK = 2**18
_LEAST_BACKOFF_MASS = 1e-4  # The rounded n-grams of a part may sum to 1 or more on their own.
_NO_MASS = 1e-6


class MixtureWeights(NamedTuple):
    """They sum to 1."""

    own: float
    base: float
    unknown: float
    """Of `<unk>` alone: neither part knows how often a word is new to both."""


def mix(own: Contents, base: Contents, weights: MixtureWeights) -> Contents:
    """The mixture of two models of probabilities. It reads text as `base` does."""
    words = spellings(base)
    in_base, number = np.arange(len(words)), {word: id for id, word in enumerate(words)}
    from_own = np.array([number.setdefault(word, len(number)) for word in spellings(own)])
    words, in_own = list(number), np.full(len(number), LACKING)
    in_own[from_own] = np.arange(len(from_own))
    in_base = np.append(in_base, np.full(len(words) - len(in_base), LACKING))

    def probabilities(ngrams: Ints) -> Floats:
        return (
            weights.own * _probabilities(own.trie, in_own[ngrams])
            + weights.base * _probabilities(base.trie, in_base[ngrams])
            + weights.unknown * (ngrams[-1] == UNKNOWN)
        ) * (ngrams[-1] != START)

    levels = _union(own.trie, from_own, base.trie, len(words))
    ngrams: Ints = levels[0].words[np.newaxis]
    unigrams = probabilities(ngrams)
    log_probs, backoffs = [_log(unigrams / unigrams.sum())], list[Floats]()
    for depth, level in enumerate(levels[1:], 1):
        shorter = build_trie(levels[:depth], log_probs, backoffs)
        contexts, parents = ngrams.shape[1], level.parents
        ngrams = np.vstack([ngrams[:, parents], level.words])
        listed, lower = np.empty((2, len(parents)))
        for start, stop in spans(len(parents), _BLOCK):
            listed[start:stop] = probabilities(ngrams[:, start:stop])
            lower[start:stop] = _probabilities(shorter, ngrams[1:, start:stop])
        mass = np.bincount(parents, listed, contexts)
        unlisted = 1 - np.bincount(parents, lower, contexts)
        is_open = unlisted > _NO_MASS  # Otherwise the context lists every word.
        left = np.maximum(1 - mass, _LEAST_BACKOFF_MASS) * is_open
        log_probs.append(_log(listed * (1 - left[parents]) / mass[parents].clip(1e-300)))
        backoffs.append(np.log(np.divide(left, unlisted, out=np.ones(contexts), where=is_open)))
    casing, knows_punctuation = describe_words(words)
    traits = replace(
        base.traits,
        smoothing="backoff",
        casing=casing,
        knows_punctuation=knows_punctuation,
        total_count=None,
    )
    return Contents(traits, build_table(words), build_trie(levels, log_probs, backoffs))


def spellings(contents: Contents) -> list[bytes]:
    """A model's words by id."""
    vocabulary = Vocabulary(contents.table)
    return [bytes(vocabulary.spelling(word)) for word in range(len(vocabulary))]


def word_probabilities(trie: Trie, ids: Ints, starts: Ints) -> Floats:
    """Of each word in runs that stand end to end. A `LACKING` word has none."""
    log_probs = score_ids(trie, np.maximum(ids, UNKNOWN, dtype=np.int64), starts).log_probs
    return np.exp(log_probs) * (ids != LACKING)


def _probabilities(trie: Trie, ngrams: Ints) -> Floats:
    """Of the last word of each of the [length, rows] `ngrams`, after the others."""
    length = len(ngrams)
    if length == 1:
        return np.exp(trie.log_prob[ngrams[0]], dtype=np.float64) * (ngrams[0] != LACKING)
    starts = np.arange(0, ngrams.size + 1, length)
    return word_probabilities(trie, ngrams.T.reshape(-1), starts)[length - 1 :: length]


def _union(own: Trie, from_own: Ints, base: Trie, words: int) -> list[SortedLevel]:
    def listed(trie: Trie, length: int) -> Ints:
        if length >= len(trie.level_start):
            return np.empty((length, 0), np.uint32)
        return ngrams_of(trie, slice(*trie.level_start[length - 1 : length + 1]), length)

    lists: list[Ints] = [
        np.hstack([listed(base, length), from_own[listed(own, length)].astype(np.uint32)])
        for length in range(2, max(len(own.level_start), len(base.level_start)))
    ]
    return sort_levels(words, lists, on_repeats=lambda length, rows: None)


def _log(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(probabilities), START_LOG_PROB)
