"""The phrases of constraints and references, as the tokens of one model."""

from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from typing import TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.search.scorer import Scorer, tokenizer_of
from beamstar.search.tokenizer import AFTER_WORD, START, Phrase

Phrases: TypeAlias = str | Iterable[Phrase]
"""One text, or several phrases."""

_Item = TypeVar("_Item")


def phrase_list(phrases: Iterable[_Item]) -> list[_Item]:
    """An argument that is one text or several phrases, as a list."""
    if not isinstance(phrases, Iterable):
        raise BeamstarError(f"expected text or a list of phrases, not {phrases!r:.60}")
    return [cast(_Item, phrases)] if isinstance(phrases, str) else list(phrases)


def token_ids(phrase: Iterable[int]) -> list[int]:
    """A phrase that is given as token ids, checked."""
    tokens = list(phrase) if isinstance(phrase, Iterable) else [None]
    if not all(isinstance(token, Integral) for token in tokens):
        raise BeamstarError(f"a phrase is text or a list of token ids, not {phrase!r:.60}")
    return [int(token) for token in tokens if token is not None]


class Speller:
    """Spells phrases for one model, and refuses those that its vocabulary cannot write."""

    def __init__(self, scorer: Scorer) -> None:
        self.tokenizer, self.end_ids = tokenizer_of(scorer), scorer.end_ids
        self.after = AFTER_WORD if scorer.continues_input else START

    @cached_property
    def word_closers(self) -> NDArray[np.int64]:
        """The tokens that show that the word before them has ended."""
        return np.union1d(self.tokenizer.word_breaks, np.array(self.end_ids, np.int64))

    def check_can_end(self, option: str) -> None:
        """Refuse an option that ends outputs, if the model has no end token."""
        if not self.end_ids:
            raise BeamstarError(f"{option} needs a model with an end token")

    def readings(self, phrase: str) -> set[str]:
        """A phrase as it is written, and as the model folds it."""
        tokens = self.tokenizer.spell(phrase.strip(), AFTER_WORD)
        pieces = [self.tokenizer.pieces[token] for token in tokens]
        folded = b"".join(pieces).decode(errors="replace") if all(pieces) else ""
        return {phrase.strip(), folded.strip()} - {""}

    def unchecked_output(self, phrase: Phrase) -> list[int]:
        """The tokens of an output that starts with `phrase`. An end token is left off."""
        if not isinstance(phrase, str):
            tokens = token_ids(phrase)
            return tokens[:-1] if tokens and tokens[-1] in self.end_ids else tokens
        return [*self.tokenizer.opening, *self.tokenizer.spell(phrase, self.after)]

    def output(self, phrase: Phrase) -> list[int]:
        """`unchecked_output`, for a phrase that must come out as it is written."""
        tokens = self.unchecked_output(phrase)
        if isinstance(phrase, str) and phrase.strip():
            self._check(phrase, tokens[len(self.tokenizer.opening) :])
        return tokens

    def within(self, phrase: Phrase) -> list[int]:
        """The tokens of a phrase that follows other words."""
        if not isinstance(phrase, str):
            tokens = token_ids(phrase)
        elif phrase.strip():
            self._check(phrase, tokens := self.tokenizer.spell(phrase.strip(), AFTER_WORD))
        else:
            tokens = []
        if not tokens:
            raise BeamstarError("a phrase cannot be empty")
        return tokens

    def _check(self, phrase: str, tokens: list[int]) -> None:
        if not tokens or not all(self.tokenizer.pieces[token] for token in tokens):
            raise BeamstarError(f"the model's vocabulary cannot spell {phrase!r}")
