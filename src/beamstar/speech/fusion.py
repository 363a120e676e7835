"""A user's n-gram model as a speech model's guide, whatever its size.

A small model is wrong about how common words are: it lacks most, and overrates those that it saw
once. A speech model knows that better. What the small model can still add is which words follow
which in the user's texts. So of a word's score, `log P(word | history)`, only a share counts that
grows with the model's size. The rest is replaced by what the history adds to the word's odds,
`log P(word | history) - log P(word)`, or by 0 if that is less: what it has not seen is no evidence.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import MARKERS
from beamstar.search.scorer import Scorer, State
from beamstar.steering.word_model import WordModel, WordStarts
from beamstar.steering.word_scorer import WordScorer

_FULL_SIZE = 1_000_000  # Unigrams and bigrams. A model has so many from some four million words.
_WORD_BONUS = 5.0  # About what a usual word costs. On LJ Speech, 2 does as well.
_MOST_CONTEXT_GAIN = 4.0


def reliability(lm: NgramModel) -> float:
    """The share of a model's own scores that counts."""
    return min(1.0, sum(lm.ngram_counts[:2]) / _FULL_SIZE)


def word_scorer(lm: NgramModel, subwords: Scorer) -> WordScorer:
    """The model as a Scorer over a speech model's tokens. An unknown word scores as its rarest."""
    share, (trie, best) = reliability(lm), lm.word_model.likely_word_starts
    rarest = float(lm.word_tables.trie.log_prob[len(MARKERS) : len(lm.vocabulary)].min(initial=-10))
    words, starts = _ScaledWordModel(lm, share), WordStarts(trie, share * best)
    scorer = WordScorer(words, subwords, share * rarest, share * _WORD_BONUS, starts)
    scorer.max_log_prob = (1 - share) * _MOST_CONTEXT_GAIN
    return scorer


class _ScaledWordModel(WordModel):
    def __init__(self, lm: NgramModel, share: float) -> None:
        super().__init__(lm)
        self._inner, self._share = lm.word_model, share
        self._unigrams = np.array(lm.word_tables.trie.log_prob[: len(lm.vocabulary)], float)

    def start(self, texts: Sequence[str]) -> list[State]:
        return list(self._inner.start(texts))

    def score(self, state: State, word: int | None) -> tuple[float, State]:
        log_prob, after = self._inner.score(state, word)
        if log_prob == -math.inf:
            return log_prob, after
        gain = min(max(log_prob - self._unigrams[word], 0), _MOST_CONTEXT_GAIN)
        return self._share * log_prob + (1 - self._share) * gain, after

    def end(self, state: State) -> float:
        return self._share * self._inner.end(state)

    def words_in(self, text: str) -> Iterator[tuple[str, int | None]]:
        return self._inner.words_in(text)
