"""A model of whole words as a Scorer over another model's subwords, for fusion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.search.scorer import Scorer, State, tokenizer_of


class WordScorer(Scorer):
    """A model of words, over another's subwords. The token after a word pays for that word."""

    def __init__(self, words: Scorer, subwords: Scorer, unknown: float) -> None:
        self.words, self.unknown = words, min(unknown, 0.0)
        self.word_tokenizer = tokenizer_of(words)
        self.end_ids, self._pieces = subwords.end_ids, tokenizer_of(subwords).pieces
        self._opens_word = np.array([piece[:1].isspace() for piece in self._pieces], np.float32)

    def start(self, inputs: Sequence[Any]) -> list[State]:
        texts = [input if isinstance(input, str) else "" for input in inputs]
        return [_Pending(self, state, b"") for state in self.words.start(texts)]

    def advance(self, states: Sequence["_Pending"], tokens: Sequence[int]) -> list[State]:
        return [
            _Pending(self, state.closed[0], self._pieces[token])
            if self._opens_word[token]
            else _Pending(self, state.before, state.text + self._pieces[token])
            for state, token in zip(states, tokens, strict=True)
        ]

    def log_probs(self, states: Sequence["_Pending"]) -> NDArray[np.floating]:
        costs = np.array([state.closed[1] for state in states], np.float32)
        rows = costs[:, None] * self._opens_word
        for row, cost, state in zip(rows, costs, states, strict=True):
            row[list(self.end_ids)] = cost + self.score(state.closed[0], self.words.end_ids)
        return rows

    def score(self, state: State, words: Sequence[int]) -> float:
        """The best score of some words. Kept within (-inf, 0], so that proofs hold."""
        if not words:
            return 0.0
        best = float(self.words.log_probs([state])[0, list(words)].max())
        return self.unknown if best == -math.inf else min(best, 0.0)


@dataclass(frozen=True, eq=False)
class _Pending:
    """The word model's state, and the text since then that it has not scored."""

    owner: WordScorer
    before: State
    text: bytes

    @cached_property
    def closed(self) -> tuple[State, float]:
        """The state and the score if the last word ends here."""
        owner, state, total = self.owner, self.before, 0.0
        try:
            words = owner.word_tokenizer.encode(self.text.decode(errors="replace"))
        except BeamstarError:  # It has no token for unknown words.
            return state, owner.unknown
        for word in words:
            total += owner.score(state, [word])
            (state,) = owner.words.advance([state], [word])
        return state, total
