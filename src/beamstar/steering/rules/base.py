"""`Rule`: what every constraint is made of."""

from collections.abc import Iterable, Sequence

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.search.constraint_progress import UNCONSTRAINED, ConstraintProgress
from beamstar.search.scorer import Input, State
from beamstar.search.table import Table, Tokens

_INCOMPLETE = ConstraintProgress(complete=False)


class Rule:
    """A constraint of your own, as an automaton over tokens: `constrain(model, rules=[rule])`.

    Override what you need; most rules need `start`, `advance` and one of `allowed`, `banned` and
    `complete`. Keep all that changes in the state, and never change a state: many prefixes share
    one, and a search returns to old ones. The default state is the tuple of tokens so far.
    """

    description = "your rule allows"
    """Follows "an output that" in the reason for an empty result."""

    def start(self, input: Input) -> State:
        """The state before any token is generated for an input."""
        return ()

    def advance(self, state: State, token: int) -> State:
        """The state after a token, which is never an end token."""
        return (*state, token)

    def allowed(self, state: State) -> Tokens | None:
        """The only tokens that may come next, end tokens included: ids, or a mask of booleans.

        None allows all.
        """
        return None

    def banned(self, state: State) -> Tokens | None:
        """The tokens that may not come next: ids, or a mask of booleans."""
        return None

    def complete(self, state: State) -> bool:
        """Whether an output may stop here. While it may not, end tokens are forbidden."""
        return True

    def stops(self, state: State) -> bool:
        """Whether the output must end here. The end token then costs nothing."""
        return False

    def progress(self, state: State) -> ConstraintProgress:
        """How far the state is from complete. Override it to lead a beam toward some tokens."""
        return UNCONSTRAINED if self.complete(state) else _INCOMPLETE

    def restrict(self, state: State, table: Table, row: int) -> None:
        """Apply `allowed` and `banned` to one row of the model's scores."""
        if (allowed := self.allowed(state)) is not None:
            table.allow(row, checked_tokens(allowed, table.width, "the rule"))
        if (banned := self.banned(state)) is not None:
            table.ban(row, checked_tokens(banned, table.width, "the rule"))

    def text(self, start: State, tokens: Sequence[int]) -> str | None:
        """The text of a complete output, where the rule knows it better than the tokenizer."""
        return None

    def default_length(self, start: State, models_own: int) -> int:
        """The default of `max_length` under this rule."""
        return models_own


def checked_tokens(answer: Iterable[object], width: int, source: str) -> Tokens:
    """A user's token ids or mask. An answer that could be either is refused."""
    try:
        tokens = answer if hasattr(answer, "shape") else list(answer)
        array = np.asarray(tokens.cpu() if hasattr(tokens, "cpu") else tokens).reshape(-1)
    except (TypeError, ValueError):
        array = np.array([None])
    if array.dtype.kind == "b":
        return array
    are_whole = array.dtype.kind in "iu" or (
        array.dtype.kind == "f" and bool((np.isfinite(array) & (array == array.round())).all())
    )
    if not are_whole:
        raise BeamstarError(
            f"{source} returned {answer!r:.60}; expected token ids, a mask of booleans or None"
        )
    # A model may have more tokens than its tokenizer, so a mask need not be quite as long.
    if len(array) > max(2, width // 2) and array.min() >= 0 and array.max() <= 1:
        raise BeamstarError(
            f"{source} returned {len(array):,} zeros and ones, which could be token ids or a mask: "
            "give a mask as booleans, such as np.array(mask, bool), and each id once"
        )
    return array.astype(np.int64, copy=False)
