"""`Rule`: what every constraint is made of."""

from collections.abc import Sequence

from beamstar.search.constraint_progress import UNCONSTRAINED, ConstraintProgress
from beamstar.search.scorer import Input, State
from beamstar.search.table import Table
from beamstar.search.tokenizer import Phrase

_INCOMPLETE = ConstraintProgress(complete=False)
_PHRASES_SHOWN = 5


class Rule:
    """A constraint, as an automaton over tokens.

    States are never changed, since many prefixes share one. The default state is the tuple of
    tokens so far.
    """

    description = "your rule allows"
    """Follows "an output that" in the reason for an empty result."""

    def start(self, input: Input) -> State:
        """The state before any token is generated for an input."""
        return ()

    def advance(self, state: State, token: int) -> State:
        """The state after a token, which is never an end token."""
        return (*state, token)

    def restrict(self, state: State, table: Table, row: int) -> None:
        """Forbid, in one row of the model's scores, the next tokens that would break the rule."""

    def complete(self, state: State) -> bool:
        """Whether an output may stop here."""
        return True

    def stops(self, state: State) -> bool:
        """Whether the output must end here. The end token then costs nothing."""
        return False

    def progress(self, state: State) -> ConstraintProgress:
        """How far the state is from complete. Override it to lead a beam there."""
        return UNCONSTRAINED if self.complete(state) else _INCOMPLETE


def listed(phrases: Sequence[Phrase], joint: str) -> str:
    """The first few phrases, for a message."""
    shown = [repr(p if isinstance(p, str) else list(p)) for p in phrases[:_PHRASES_SHOWN]]
    if len(phrases) > _PHRASES_SHOWN:
        shown.append(f"{len(phrases) - _PHRASES_SHOWN:,} more")
    return f" {joint} ".join(shown)
