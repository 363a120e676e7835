"""`prefix`: the output starts with a given phrase."""

from beamstar.search.scorer import Input
from beamstar.search.table import Table
from beamstar.search.tokenizer import Phrase
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Speller, listed, token_ids, unspellable


def build(phrase: Phrase, speller: Speller) -> list[Rule]:
    return [ForcedPrefix(phrase, speller)]


class ForcedPrefix(Rule):
    """The state is the prefix's tokens that are still to come."""

    def __init__(self, phrase: Phrase, speller: Speller) -> None:
        self.phrase = phrase if isinstance(phrase, str) else token_ids(phrase)
        self.speller, self.description = speller, f"starts with {listed([self.phrase], '')}"
        self._spelled(speller.usual_context)  # It fails now, and not at the first input.

    def start(self, input: Input) -> tuple[int, ...]:
        return self._spelled(self.speller.context(input))

    def _spelled(self, after: str) -> tuple[int, ...]:
        (tokens,) = self.speller.outputs([self.phrase], after)
        if tokens is None:
            raise unspellable([self.phrase])
        return tuple(tokens)

    def advance(self, state: tuple[int, ...], token: int) -> tuple[int, ...]:
        return state[1:]

    def restrict(self, state: tuple[int, ...], table: Table, row: int) -> None:
        if state:
            table.allow(row, state[:1])

    def complete(self, state: tuple[int, ...]) -> bool:
        return not state
