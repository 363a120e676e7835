"""How far a prefix is from meeting its constraints."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

_NO_TOKENS = np.empty(0, np.int64)


class Guide(Protocol):
    """What a grammar knows of the text to come. It is worked out only when a search asks."""

    def forced_tokens(self) -> Sequence[int]:
        """The tokenizer's spelling of the text that must come next. Other spellings are valid."""

    def completion(self, room: int) -> Sequence[int] | None:
        """At most `room` tokens after which the output may end, or None if none are known."""


class ConstraintProgress(NamedTuple):
    """What a search needs to know of the constraints on one state.

    With "New York" and "today" required, after "I saw New": `complete` is False, `tokens_left` is
    2, `phrases_left` is 1 ("today"), `phrase_tokens_left` is 1, `next_tokens` holds "York", and
    `first_tokens` holds "New" and "today".
    """

    complete: bool = True
    """Whether an output that stops here meets every constraint."""
    tokens_left: int = 0
    """About how many required tokens are still missing. If a start state has any, beam search
    shares its slots out by progress."""
    phrases_left: int = 0
    """The required phrases that are not yet begun."""
    phrase_tokens_left: int = 0
    """The tokens that are missing from a phrase that is under way."""
    next_tokens: Sequence[int] = ()
    """The next tokens that would lower `tokens_left`."""
    first_tokens: NDArray[np.int64] = _NO_TOKENS
    """More such tokens, which begin a phrase. There may be thousands."""
    descriptions: Sequence[str] = ()
    """Each constraint, in words that follow "an output that". Read from start states only."""
    fewest_tokens: int = 0
    """No valid output has fewer tokens before its end. Read from start states only."""
    guide: Guide | None = None
    """Given by a grammar, for every state or for none."""
    may_look_ahead: bool = True
    """Whether a state may be advanced by a token before it is known to be allowed. Read from start
    states only."""
    exhaustive: bool = True
    """False if the constraint may forbid an output that the user described, so that nothing can be
    proved. Read from start states only."""

    @property
    def wanted(self) -> list[int]:
        """`next_tokens` and `first_tokens`, each once."""
        return list(dict.fromkeys([*self.next_tokens, *self.first_tokens.tolist()]))


UNCONSTRAINED = ConstraintProgress()


def combined(parts: Iterable[ConstraintProgress]) -> ConstraintProgress:
    """The progress toward several constraints at once."""
    total = UNCONSTRAINED
    for part in parts:
        if total is UNCONSTRAINED:
            total = part
        elif part is not UNCONSTRAINED:
            total = ConstraintProgress(
                total.complete and part.complete,
                total.tokens_left + part.tokens_left,
                total.phrases_left + part.phrases_left,
                total.phrase_tokens_left + part.phrase_tokens_left,
                (*total.next_tokens, *part.next_tokens),
                _joined(total.first_tokens, part.first_tokens),
                (*total.descriptions, *part.descriptions),
                max(total.fewest_tokens, part.fewest_tokens),
                total.guide or part.guide,
                total.may_look_ahead and part.may_look_ahead,
                total.exhaustive and part.exhaustive,
            )
    return total


def _joined(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    if len(first) and len(second):
        return np.concatenate([first, second])
    return first if len(first) else second
