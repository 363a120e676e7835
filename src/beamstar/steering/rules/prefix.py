"""`prefix`: the output starts with a given phrase."""

from beamstar.search.scorer import Input
from beamstar.search.table import Table
from beamstar.search.tokenizer import Phrase
from beamstar.steering.rules.base import Rule, listed
from beamstar.steering.speller import Speller


def build(phrase: Phrase, speller: Speller) -> list[Rule]:
    return [ForcedPrefix(phrase, speller)]


class ForcedPrefix(Rule):
    """The state is the prefix's tokens that are still to come."""

    def __init__(self, phrase: Phrase, speller: Speller) -> None:
        self.tokens = tuple(speller.output(phrase))
        self.description = f"starts with {listed([phrase], '')}"

    def start(self, input: Input) -> tuple[int, ...]:
        return self.tokens

    def advance(self, state: tuple[int, ...], token: int) -> tuple[int, ...]:
        return state[1:]

    def restrict(self, state: tuple[int, ...], table: Table, row: int) -> None:
        if state:
            table.allow(row, state[:1])

    def complete(self, state: tuple[int, ...]) -> bool:
        return not state
