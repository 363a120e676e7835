"""The adapter for the members that `Scorer` had in release 0.1.0.

Called, they answer from `text_tokenizer` and `constraint_progress`. Overridden, they take the place
of those two, which is why searches go through `tokenizer_of` and `progress_of`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from beamstar.search.constraint_progress import UNCONSTRAINED, ConstraintProgress
from beamstar.search.tokenizer import Tokenizer

if TYPE_CHECKING:
    from beamstar.search.scorer import State

_TEXT_MEMBERS = ("encode", "pieces", "opening")
_PROGRESS_MEMBERS = ("complete", "conditions", "owed", "missing", "wanted")


class ReleasedMembers(ABC):
    """A base of `Scorer`. New code uses what each docstring names."""

    text_tokenizer: Tokenizer

    @abstractmethod
    def text(self, tokens: Sequence[int]) -> str: ...

    @abstractmethod
    def constraint_progress(self, state: "State") -> ConstraintProgress: ...

    def encode(self, text: str) -> list[int]:
        """`text_tokenizer.encode`."""
        return self.text_tokenizer.encode(text)

    def opening(self) -> list[int]:
        """`text_tokenizer.opening`."""
        return list(self.text_tokenizer.opening)

    def pieces(self) -> Sequence[bytes]:
        """`text_tokenizer.pieces`."""
        return self.text_tokenizer.pieces

    def complete(self, state: "State") -> bool:
        """`ConstraintProgress.complete`."""
        return self.constraint_progress(state).complete

    def conditions(self, state: "State") -> list[str]:
        """`ConstraintProgress.descriptions`."""
        return list(self.constraint_progress(state).descriptions)

    def owed(self, state: "State") -> int:
        """`ConstraintProgress.tokens_left`."""
        return self.constraint_progress(state).tokens_left

    def missing(self, state: "State") -> tuple[int, int]:
        """`ConstraintProgress.phrases_left` and `phrase_tokens_left`."""
        progress = self.constraint_progress(state)
        if progress is UNCONSTRAINED:  # Each token that an override owes counts as a phrase.
            return self.owed(state), 0
        return progress.phrases_left, progress.phrase_tokens_left

    def wanted(self, state: "State") -> Sequence[int]:
        """`ConstraintProgress.wanted`."""
        return self.constraint_progress(state).wanted


def tokenizer_of(scorer: ReleasedMembers) -> Tokenizer:
    """A Scorer's tokenizer, with any released member that it overrides."""
    return _OverriddenText(scorer) if _overrides(scorer, _TEXT_MEMBERS) else scorer.text_tokenizer


def progress_of(scorer: ReleasedMembers) -> Callable[["State"], ConstraintProgress]:
    """A Scorer's `constraint_progress`, with any released member that it overrides."""
    if _overrides(scorer, _PROGRESS_MEMBERS):
        return partial(_overridden_progress, scorer)
    return scorer.constraint_progress


def _overrides(scorer: ReleasedMembers, names: Sequence[str]) -> bool:
    """Bound methods are compared: `self.encode = inner.encode` is an override too."""
    return any(
        getattr(scorer, name) != getattr(ReleasedMembers, name).__get__(scorer) for name in names
    )


def _overridden_progress(scorer: ReleasedMembers, state: "State") -> ConstraintProgress:
    phrases_left, phrase_tokens_left = scorer.missing(state)
    return ConstraintProgress(
        scorer.complete(state),
        scorer.owed(state),
        phrases_left,
        phrase_tokens_left,
        scorer.wanted(state),
        descriptions=scorer.conditions(state),
        guide=scorer.constraint_progress(state).guide,
    )


class _OverriddenText(Tokenizer):
    def __init__(self, scorer: ReleasedMembers) -> None:
        self._scorer, self.opening = scorer, scorer.opening()
        self.special_tokens = scorer.text_tokenizer.special_tokens

    def encode(self, text: str) -> list[int]:
        return list(self._scorer.encode(text))

    def encode_after(self, texts: Sequence[str], after: str) -> list[list[int]]:
        if _overrides(self._scorer, ["encode"]):
            return self.encode_all(texts)
        return self._scorer.text_tokenizer.encode_after(texts, after)

    def decode(self, tokens: Sequence[int]) -> str:
        return self._scorer.text(tokens)

    @cached_property
    def pieces(self) -> Sequence[bytes]:
        return self._scorer.pieces()
