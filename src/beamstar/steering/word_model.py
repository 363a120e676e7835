"""A model of whole words, as fusion asks it: a word at a time, and by the start of a word."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.byte_trie import (
    ROOT,
    ByteTrie,
    PackedStrings,
    build_trie,
    raise_to_descendants,
)
from beamstar.errors import BeamstarError
from beamstar.search.scorer import Scorer, State
from beamstar.steering.word_ends import is_punctuation, units_of

JOINERS = frozenset("-‐‑_.@&·")
_APOSTROPHES = str.maketrans("’‘ʼ", "'''")


class WordStarts(NamedTuple):
    """The model's words in lower case."""

    trie: ByteTrie
    best: NDArray[np.float64]  # [nodes] The most that a word which starts so is taken to score.


def folded(text: str) -> str:
    return text.lower().translate(_APOSTROPHES)


class WordModel:
    """Any Scorer whose tokens are words. An n-gram model has a quicker one, its `word_model`."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer, self.tokenizer = scorer, scorer.text_tokenizer

    def start(self, texts: Sequence[str]) -> list[State]:
        """The state after each text."""
        return self.scorer.start(texts)

    def score(self, state: State, word: int | None) -> tuple[float, State]:
        """A word's score, which is -inf if the word is None for unknown, and the next state."""
        if word is None:
            return -math.inf, state
        log_prob = float(self.scorer.log_probs([state])[0, word])
        return log_prob, self.scorer.advance([state], [word])[0]

    def end(self, state: State) -> float:
        """The score of ending the text."""
        ends = list(self.scorer.end_ids)
        return float(self.scorer.log_probs([state])[0, ends].max()) if ends else 0.0

    def words_in(self, text: str) -> Iterator[tuple[str, int | None]]:
        """Each word of a text without spaces, and its id, as `word_ends.py` defines them.

        A mark that joins words which the model lacks as one, as in "might-have", is one more word,
        and unknown.
        """
        units, start = units_of(text), 0
        joins = [
            unit in JOINERS and before[-1:].isalpha() and after[:1].isalpha()
            for before, unit, after in zip(["", *units], units, [*units[1:], ""], strict=False)
        ]
        while start < len(units):
            word = None
            for stop in range(min(len(units), start + self._longest), start, -1):
                spelling = "".join(units[start:stop])
                if not joins[stop - 1] and (word := self._find(spelling)) is not None:
                    break
            if word is not None or joins[start] or not is_punctuation(spelling):
                yield spelling, word
            start = stop

    @cached_property
    def word_starts(self) -> WordStarts:
        """With upper bounds on the words' scores in any context."""
        return self._starts_under(np.minimum(self._best_scores(), 0))

    @cached_property
    def start_lengths(self) -> NDArray[np.int32]:
        """The bytes that each node of `word_starts` spells."""
        parents = self._spellings[0].edges >> 8
        lengths = (np.arange(len(parents)) != ROOT).astype(np.int32)
        while parents.any():  # Each round doubles the steps that a node has taken to the root.
            lengths, parents = lengths + lengths[parents], parents[parents]
        return lengths

    def _starts_under(self, scores: NDArray[np.floating]) -> WordStarts:
        trie, nodes = self._spellings
        best = np.full(len(trie.edges), -np.inf)
        np.maximum.at(best, nodes, scores)
        raise_to_descendants(trie, best)
        return WordStarts(trie, best)

    @cached_property
    def _spellings(self) -> tuple[ByteTrie, NDArray[np.int64]]:
        spellings = [folded(word).encode(errors="replace") for word in self._words]
        return build_trie(PackedStrings.of(spellings))

    def _find(self, token: str) -> int | None:
        try:
            words = self.tokenizer.encode(token)
        except BeamstarError:
            words = []
        if len(words) == 1 and self._words[words[0]]:
            return words[0]
        return self._by_folded.get(folded(token))

    def _best_scores(self) -> NDArray[np.floating]:
        """An upper bound on each word's score."""
        return np.zeros(len(self._words))

    @cached_property
    def _words(self) -> list[str]:
        return [piece.decode(errors="replace").strip() for piece in self.tokenizer.pieces]

    @cached_property
    def _longest(self) -> int:
        """No word has more units than this, even with a full stop after it."""
        return max(map(len, self._words), default=0) + 1

    @cached_property
    def _by_folded(self) -> dict[str, int]:
        return {folded(word): id for id, word in reversed(list(enumerate(self._words))) if word}
