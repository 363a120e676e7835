"""An n-gram model behind the `WordModel` interface that fusion uses, on the compiled scorer."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from beamstar.ngram.arrays import Ints, spans
from beamstar.ngram.formats.store import Contents
from beamstar.ngram.query.lookup import NgramTokenizer
from beamstar.ngram.query.word_tables import WordTables, start_context, step
from beamstar.ngram.trie import END, UNKNOWN
from beamstar.ngram.vocabulary import Vocabulary
from beamstar.search.scorer import Scorer
from beamstar.steering.word_ends import SENTENCE_ENDS
from beamstar.steering.word_model import WordModel, WordStarts, folded

_USUAL_CONTEXT_GAIN = 3.0
"""How far a context usually raises a word above its unigram score. It was tuned on spoken sentences
of held-out books."""
_LOWEST = np.finfo(np.float32).min


class NgramWordModel(WordModel):
    """A state is a context of the word scorer, and whether a sentence has just ended.

    A model that was trained on raw prose has never seen a word after a full stop, only `</s>`. So
    the first word after one is scored as the start of another sentence.
    """

    tokenizer: NgramTokenizer

    def __init__(self, model: Scorer, contents: Contents, tables: Callable[[], WordTables]) -> None:
        """`tables` gives the model's arrays, and raises if their file has been overwritten."""
        super().__init__(model)
        self._tables, self._start = tables, start_context(tables())
        self._order, find = len(self._start), Vocabulary(contents.table).find
        marks = map(find, SENTENCE_ENDS) if contents.traits.tokenizer == "words" else ()
        self._sentence_ends = set(marks) - {None}

    def start(self, texts: Sequence[str]) -> list[tuple[Ints, bool]]:
        states = []
        for text in texts:
            state = self._start, False
            for word in self.tokenizer.encode(text)[-2 * self._order :]:
                state = self.score(state, word)[1]
            states.append(state)
        return states

    def score(self, state: tuple[Ints, bool], word: int | None) -> tuple[float, tuple[Ints, bool]]:
        (context, has_ended), log_prob = state, 0.0
        if has_ended and (word is None or self._words[word][:1].isalnum()):
            context, has_ended, log_prob = self._start, False, self.end(state)
        after = np.empty_like(context)
        log_prob += step(self._tables(), context, word or UNKNOWN, after)
        return log_prob if word else -math.inf, (after, has_ended or word in self._sentence_ends)

    def end(self, state: tuple[Ints, bool]) -> float:
        return step(self._tables(), state[0], END, np.empty_like(state[0]))

    @cached_property
    def likely_word_starts(self) -> WordStarts:
        """Look-ahead scores that few words exceed. The true upper bounds of `word_starts` would
        mislead a narrow beam, since nearly every rare word is very likely in some one context."""
        unigrams = self._tables().trie.log_prob[: len(self._words)]
        usual = np.minimum(unigrams + _USUAL_CONTEXT_GAIN, 0)
        return self._starts_under(np.minimum(self._best_scores(), usual))

    @cached_property
    def context_gains(self) -> WordStarts:
        """In place of scores, the most that a history raises a word above its unigram score."""
        unigrams = self._tables().trie.log_prob[: len(self._words)]
        return self._starts_under(self._best_scores() - np.maximum(unigrams, _LOWEST))

    def _find(self, token: str) -> int | None:
        word = self.tokenizer.lookup[token]
        return word if word > END else self._by_folded.get(folded(token))

    def _best_scores(self) -> NDArray[np.floating]:
        """The score of each word's best n-gram. A positive backoff can exceed it, which is rare."""
        trie, binary = self._tables()
        if len(binary.levels):  # Its n-grams cannot be listed.
            return super()._best_scores()
        best = np.full(len(self._words), -np.inf, np.float32)
        for start, stop in spans(len(trie.word), 2**22):
            words = np.minimum(trie.word[start:stop], len(best) - 1)
            np.maximum.at(best, words, trie.log_prob[start:stop])
        return best
