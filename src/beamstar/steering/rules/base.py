"""The kinds of constraint, each a small automaton over tokens, for one input."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from beamstar.errors import BeamstarError
from beamstar.search.table import Table, Tokens
from beamstar.search.tokenizer import Phrase
from beamstar.steering.rules.no_repeat import repeating
from beamstar.steering.speller import Speller

Allowed: TypeAlias = Callable[[Any, tuple[int, ...]], Tokens | None]


class Rule:
    """States are immutable. The default state is the tuple of tokens so far."""

    start: Any = ()
    description = ""

    def after(self, state: Any, token: int) -> Any:
        return (*state, token)

    def restrict(self, state: Any, table: Table, row: int) -> None:
        """Forbid the next tokens that would break the rule."""

    def stops(self, state: Any) -> bool:
        """Whether the output must end here, at no cost."""
        return False

    def complete(self, state: Any) -> bool:
        return True

    def owed(self, state: Any) -> int:
        return 0

    def missing(self, state: Any) -> tuple[int, int]:
        return 0, 0

    def wanted(self, state: Any) -> Sequence[int]:
        return ()


def listed(phrases: Sequence[Phrase], joint: str) -> str:
    """Phrases for a message."""
    shown = [repr(phrase if isinstance(phrase, str) else list(phrase)) for phrase in phrases[:5]]
    return f" {joint} ".join(shown + [f"{len(phrases) - 5:,} more"] * (len(phrases) > 5))


class ForcedPrefix(Rule):
    """The state is the number of the prefix's tokens that are out."""

    start = 0

    def __init__(self, speller: Speller, phrase: Phrase) -> None:
        self.tokens = speller.output(phrase)
        self.description = f"starts with {listed([phrase], '')}"

    def after(self, state: int, token: int) -> int:
        return state + 1

    def restrict(self, state: int, table: Table, row: int) -> None:
        if state < len(self.tokens):
            table.allow(row, [self.tokens[state]])

    def complete(self, state: int) -> bool:
        return state >= len(self.tokens)


class AllowedOutputs(Rule):
    """The state is a node of a trie: a dictionary from token to node, with None for an end."""

    def __init__(self, speller: Speller, outputs: Sequence[Phrase]) -> None:
        self.start = {}
        self.end_ids = speller.end_ids
        for output in outputs:
            node = self.start
            for token in speller.output(output):
                node = node.setdefault(token, {})
            node.update(dict.fromkeys(self.end_ids))
        self.description = f"is among the {len(outputs):,} allowed"

    def after(self, state: dict[int, Any], token: int) -> dict[int, Any]:
        return state.get(token) or {}

    def restrict(self, state: dict[int, Any], table: Table, row: int) -> None:
        table.allow(row, list(state))

    def complete(self, state: dict[int, Any]) -> bool:
        return self.end_ids[0] in state


class NoRepeat(Rule):
    def __init__(self, size: int) -> None:
        self.size, self.description = size, f"repeats no {size}-gram"

    def restrict(self, state: tuple[int, ...], table: Table, row: int) -> None:
        table.ban(row, repeating(state, self.size))


class UserFunction(Rule):
    description = "your function allows"

    def __init__(self, function: Allowed, input: Any) -> None:
        self.function, self.input = function, input

    def restrict(self, state: tuple[int, ...], table: Table, row: int) -> None:
        allowed = self.function(self.input, state)
        if allowed is None:
            return
        try:
            table.allow(row, allowed if hasattr(allowed, "shape") else list(allowed))
        except BeamstarError:
            raise
        except (TypeError, ValueError):
            raise BeamstarError(
                f"the function returned {allowed!r:.60}; expected token ids, a mask or None"
            ) from None


class StopStrings(Rule):
    """The state is the end of the text, or None once it holds a stop string."""

    start = b""

    def __init__(self, speller: Speller, strings: Sequence[str]) -> None:
        self.pieces, self.strings = (
            speller.tokenizer.pieces,
            [string.encode() for string in strings],
        )
        self.longest = max(map(len, self.strings))
        self.description = f"stops at {listed(strings, 'or')}"

    def after(self, state: bytes | None, token: int) -> bytes | None:
        if state is None:
            return None
        text = state + self.pieces[token]
        return None if any(string in text for string in self.strings) else text[-self.longest :]

    def stops(self, state: bytes | None) -> bool:
        return state is None
