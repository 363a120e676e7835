"""An n-gram model as fusion asks it, on the compiled word scorer."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from beamstar.ngram.arrays import Ints, spans
from beamstar.ngram.query.word_scorer import start_context, step
from beamstar.ngram.text import split_words
from beamstar.ngram.trie import END, UNKNOWN
from beamstar.steering.word_model import WordModel, WordStarts, folded

if TYPE_CHECKING:
    from beamstar.ngram.model import NgramModel

_SENTENCE_ENDS = ".?!。？！"
_USUAL_LIFT = 3.0  # Of a word's score, by its context. Tuned on spoken sentences of held-out books.


class NgramWordModel(WordModel):
    """A state is a context of the word scorer, and whether a sentence has just ended.

    A model that was trained on raw prose has never seen a word after a full stop, only `</s>`. So
    the first word after one is scored as the start of another sentence.
    """

    def __init__(self, model: "NgramModel") -> None:
        super().__init__(model)
        self._model, self._start = model, start_context(model.trie)
        marks = map(model.vocabulary.find, _SENTENCE_ENDS) if model.tokenizer == "words" else ()
        self._sentence_ends = set(marks) - {None}

    def start(self, texts: Sequence[str]) -> list[tuple[Ints, bool]]:
        states = []
        for text in texts:
            state = self._start, False
            for word in self._model.encode(text)[-2 * self._model.order :]:
                state = self.score(state, word)[1]
            states.append(state)
        return states

    def score(self, state: tuple[Ints, bool], word: int | None) -> tuple[float, tuple[Ints, bool]]:
        (context, has_ended), log_prob = state, 0.0
        if has_ended and (word is None or self._words[word][:1].isalnum()):
            context, has_ended, log_prob = self._start, False, self.end(state)
        after = np.empty_like(context)
        log_prob += step(self._model.trie, context, word or UNKNOWN, after)
        return log_prob if word else -math.inf, (after, has_ended or word in self._sentence_ends)

    def end(self, state: tuple[Ints, bool]) -> float:
        return step(self._model.trie, state[0], END, np.empty_like(state[0]))

    @cached_property
    def likely_word_starts(self) -> WordStarts:
        """With scores that few words pass. Nearly every rare word is sure in some one context, so
        `word_starts` lures a narrow beam into them."""
        unigrams = self._model.trie.log_prob[: len(self._words)]
        return self._starts_under(np.minimum(self._best_scores(), unigrams + _USUAL_LIFT))

    def _split(self, text: str) -> list[str]:
        return [text] if self._model.vocabulary.find(text) else split_words(text)

    def _find(self, token: str) -> int | None:
        word = self._model.text_tokenizer.lookup[token]
        return word if word > END else self._by_folded.get(folded(token))

    def _best_scores(self) -> NDArray[np.floating]:
        """The score of each word's best n-gram. A positive backoff can pass it, which is rare."""
        trie = self._model.trie
        best = np.full(len(self._words), -np.inf, np.float32)
        for start, stop in spans(len(trie.word), 2**22):
            words = np.minimum(trie.word[start:stop], len(best) - 1)
            np.maximum.at(best, words, trie.log_prob[start:stop])
        return best
