"""A user's n-gram model as a speech model's guide, whatever its size.

A small model is wrong about how common words are: it lacks most, and overrates those that it saw
once. A speech model knows that better. What the small model can still add is which words follow
which in the user's texts. So of a word's score, `log P(word | history)`, only a share counts that
grows with the model's size. For the rest, a word is boosted by what its history adds to its odds,
`log P(word | history) - log P(word)`, if that is above 0: what it has not seen is no evidence.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamstar.ngram.default import default_model
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import MARKERS
from beamstar.search.scorer import Input, Scorer, State
from beamstar.search.table import Table
from beamstar.steering.boost import Numbers
from beamstar.steering.fuse import Fusion
from beamstar.steering.word_model import WordModel, WordStarts
from beamstar.steering.word_scorer import WordScorer
from beamstar.steering.wrapper import Wrapper

_FULL_SIZE = 1_000_000  # Unigrams and bigrams. A model has so many from some four million words.
_WORD_BONUS = 5.0  # About what a usual word costs. On LJ Speech, 2 does as well.
_MOST_CONTEXT_GAIN = 4.0
_FACTOR_BY_BYTES = (2, 8), (0, 6)
"""Of that gain. The speech model knows pairs such as "it is" already, and a long word is much rarer
than a small model takes it to be."""


def reliability(lm: NgramModel) -> float:
    """The share of a model's own scores that counts."""
    return min(1.0, sum(lm.ngram_counts[:2]) / _FULL_SIZE)


def fused(model: Scorer, lm: NgramModel, weight: float) -> Scorer:
    """No token scores above 0. An unknown word scores as the language model's rarest."""
    share = reliability(lm)
    rarest = float(lm.word_tables.trie.log_prob[len(MARKERS) : len(lm.vocabulary)].min(initial=-10))
    words = WordScorer(lm, model, rarest, _WORD_BONUS, lm.word_model.likely_word_starts)
    boosted = model if share == 1 else _BoostedInContext(model, lm, (1 - share) * weight)
    return Fusion([(boosted, 1), (words, share * weight)])


@dataclass(eq=False)
class _BoostedWord:
    """The word under way."""

    state: State  # Of the `WordScorer`, whose score for the word so far is the boost's weight.
    gained: float
    next_gained: NDArray[np.float32] | None = None  # The same, after each token.


class _BoostedInContext(Wrapper):
    """A token gains as one of a boosted phrase does, so less than it costs, and a word gains at
    most its weight in all. Until it ends, a word has the highest weight of those that start so."""

    def __init__(self, inner: Scorer, lm: NgramModel, weight: float) -> None:
        super().__init__(inner)
        words, (trie, gains) = _ContextWeights(lm, weight), lm.word_model.context_gains
        starts = WordStarts(trie, words.weight(gains, lm.word_model.start_lengths))
        self._words = WordScorer(words, inner, 0, 0, starts, max_log_prob=math.inf)

    def start(self, inputs: Sequence[Input]) -> list[State]:
        words = (_BoostedWord(state, 0.0) for state in self._words.start([""] * len(inputs)))
        return list(zip(self.inner.start(inputs), words, strict=True))

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        if unscored := [state for state in states if state[1].next_gained is None]:
            self.table(unscored, [sys.maxsize] * len(unscored))
        inner = self.inner.advance([state[0] for state in states], tokens)
        after = self._words.advance([state[1].state for state in states], tokens)
        gained = (float(s[1].next_gained[t]) for s, t in zip(states, tokens, strict=True))
        return list(zip(inner, map(_BoostedWord, after, gained), strict=True))

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        table, words = self.inner.table([s[0] for s in states], room), [s[1] for s in states]
        scores, is_new = np.array(table.dense()), self._words.starts_word
        changes = self._words.log_probs([word.state for word in words])
        for row, change, word in zip(scores, changes, words, strict=True):
            so_far, ended = word.state.applied, word.state.ended[0]
            weights = np.maximum(change + np.where(is_new, so_far - ended, so_far), 0)
            costs = np.clip(-row, 0, 1e6) * ~self._words.is_mark
            gained = costs * weights / (costs + weights + 1e-30) + np.where(is_new, 0, word.gained)
            word.next_gained = gained = np.minimum(gained, weights, dtype=np.float32)
            row += gained + np.where(is_new, min(ended - word.gained, 0), -word.gained)
        return Table(np.minimum(scores, 0), extras=table.extras, hints=table.hints)


class _ContextWeights(WordModel):
    """In place of a word's score, the weight of its boost. A state is this model's and the default
    model's: a word gains only as far as it is also likelier than in ordinary English."""

    def __init__(self, lm: NgramModel, scale: float) -> None:
        super().__init__(lm)
        self._inner, self._scale = lm.word_model, scale
        self._unigrams, self._english = lm.word_tables.trie.log_prob, default_model().word_model

    def weight(self, gain: Numbers, length: ArrayLike) -> NDArray[np.float64]:
        factor = self._scale * np.interp(np.asarray(length), *_FACTOR_BY_BYTES)
        return np.asarray(factor * np.clip(gain, 0, _MOST_CONTEXT_GAIN))

    def start(self, texts: Sequence[str]) -> list[State]:
        return list(zip(self._inner.start(texts), self._english.start(texts), strict=True))

    def score(self, state: State, word: int | None) -> tuple[float, State]:
        log_prob, own = self._inner.score(state[0], word)
        spelling = b"" if word is None else self.tokenizer.pieces[word].strip()
        _, english_word = next(self._english.words_in(spelling.decode()), ("", None))
        usual, english = self._english.score(state[1], english_word)
        if word is None or log_prob == -math.inf:
            return 0.0, (own, english)
        gain = log_prob - max(self._unigrams[word], usual)
        return float(self.weight(gain, len(spelling))), (own, english)

    def end(self, state: State) -> float:
        return 0.0

    def words_in(self, text: str) -> Iterator[tuple[str, int | None]]:
        return self._inner.words_in(text)
