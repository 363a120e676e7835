"""The likeliest word for each position of a text whose order is known: a Viterbi beam search."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from beamstar.ngram.model import NgramModel
from beamstar.ngram.query.scoring import score_ids
from beamstar.ngram.trie import END, START
from beamstar.recovery.bag.lexicon import look_up
from beamstar.recovery.graph.automaton import NONE, Float64s, Integers

_WIDTH = 32


def choose_words(lm: NgramModel, choices: Sequence[tuple[str, ...]]) -> list[str]:
    """One of the `choices` for each position. A sentence may end before any word."""

    @cache
    def scored(words: tuple[str, ...]) -> tuple[list[str], Integers]:
        tokens = [token for token in look_up(lm, words) if token.word != NONE]
        return [token.text for token in tokens], np.array([token.word for token in tokens])

    opening = np.full((1, max(1, lm.order - 1)), START)
    histories, scores = opening, np.zeros(1)
    steps: list[tuple[int, list[str], Integers, Integers]] = []
    for position, words in enumerate(choices):
        texts, ids = scored(words)
        if not texts:  # Marks that the model skips.
            continue
        rows = np.arange(len(scores))
        if steps:
            ended = scores + _scores(lm, _extended(histories, np.array([END])))
            rows, scores = np.append(rows, ended.argmax()), np.append(scores, ended.max())
            histories = np.vstack([histories, opening])
        ngrams = _extended(histories, ids)
        totals = np.repeat(scores, len(ids)) + _scores(lm, ngrams)
        best: dict[bytes, int] = {}
        for candidate in np.argsort(-totals, kind="stable")[: 4 * _WIDTH].tolist():
            best.setdefault(ngrams[candidate, 1:].tobytes(), candidate)
        kept = np.array(list(best.values())[:_WIDTH])
        steps.append((position, texts, rows[kept // len(ids)], kept % len(ids)))
        histories, scores = ngrams[kept, 1:], totals[kept]
    chosen = [words[0] for words in choices]
    row = (scores + _scores(lm, _extended(histories, np.array([END])))).argmax()
    for position, texts, parents, picks in reversed(steps):
        chosen[position], row = texts[picks[row]], parents[row]
    return chosen


def _extended(histories: Integers, ids: Integers) -> Integers:
    ngrams = np.empty((len(histories), len(ids), histories.shape[1] + 1), np.int64)
    ngrams[..., :-1], ngrams[..., -1] = histories[:, np.newaxis], ids
    return ngrams.reshape(-1, ngrams.shape[2])


def _scores(lm: NgramModel, ngrams: Integers) -> Float64s:
    """Of the last word of each row."""
    length = ngrams.shape[1]
    found = score_ids(lm.trie, ngrams.reshape(-1), np.arange(0, ngrams.size + 1, length))
    return np.asarray(found.log_probs[length - 1 :: length], np.float64)
