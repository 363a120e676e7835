"""`allowed`: the output is one of a list."""

from collections.abc import Sequence

from beamstar.search.scorer import Input
from beamstar.search.table import Table
from beamstar.search.tokenizer import Phrase
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Phrases, Speller, phrase_list
from beamstar.steering.token_trie import OutputList, TokenTrie

# A longer list is slow to spell, so it is not checked until an input gives its context.
_MOST_CHECKED_EARLY = 1000


def build(outputs: Phrases, speller: Speller) -> list[Rule]:
    speller.check_can_end("allowed")
    return [AllowedOutputs(phrase_list(outputs), speller)]


class AllowedOutputs(Rule):
    """The state is a node in a trie of the outputs, as they are spelled after the input."""

    def __init__(self, outputs: Sequence[Phrase], speller: Speller) -> None:
        self.outputs = OutputList(outputs, speller, "allowed outputs")
        self.speller, self.description = speller, f"is among the {len(outputs):,} allowed"
        if len(outputs) <= _MOST_CHECKED_EARLY:
            self.outputs.trie(speller.usual_context)

    def start(self, input: Input) -> TokenTrie[int]:
        return self.outputs.trie(self.speller.context(input))

    def advance(self, state: TokenTrie[int], token: int) -> TokenTrie[int]:
        return state.children.get(token) or TokenTrie([])

    def restrict(self, state: TokenTrie[int], table: Table, row: int) -> None:
        table.allow(row, [*state.children, *(self.speller.end_ids if state.ending else ())])

    def complete(self, state: TokenTrie[int]) -> bool:
        return bool(state.ending)

    def text(self, start: TokenTrie[int], tokens: Sequence[int]) -> str | None:
        for token in tokens:
            start = self.advance(start, token)
        phrases = (self.outputs.phrases[index] for index in start.ending)
        return next((phrase for phrase in phrases if isinstance(phrase, str)), None)
