"""`allowed`: the output is one of a list."""

from collections.abc import Callable, Sequence

from beamstar.search.scorer import Input
from beamstar.search.table import Table
from beamstar.search.tokenizer import Phrase
from beamstar.steering.catalogue import Catalogue
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Phrases, Speller, phrase_list
from beamstar.steering.token_trie import OutputList, TokenTrie

# A longer list is slow to spell, so it is not checked until an input gives its context.
_MOST_CHECKED_EARLY = 1000


def build(outputs: Phrases, speller: Speller) -> list[Rule]:
    speller.check_can_end("allowed")
    if isinstance(outputs, Catalogue):
        outputs.check_tokenizer(speller)
        return [AllowedOutputs(outputs, outputs.trie, speller)]
    listed = OutputList(phrase_list(outputs), speller, "allowed outputs")
    if len(listed.phrases) <= _MOST_CHECKED_EARLY:
        listed.trie(speller.usual_context)
    return [AllowedOutputs(listed.phrases, listed.trie, speller)]


class AllowedOutputs(Rule):
    """The state is a node in a trie of the outputs, as they are spelled after the input."""

    def __init__(
        self,
        outputs: Sequence[Phrase] | Catalogue,
        trie_after: Callable[[str], TokenTrie[int]],
        speller: Speller,
    ) -> None:
        self.outputs, self.trie_after = outputs, trie_after
        self.speller, self.description = speller, f"is among the {len(outputs):,} allowed"

    def start(self, input: Input) -> TokenTrie[int]:
        return self.trie_after(self.speller.context(input))

    def advance(self, state: TokenTrie[int], token: int) -> TokenTrie[int]:
        return state.children.get(token) or TokenTrie([])

    def restrict(self, state: TokenTrie[int], table: Table, row: int) -> None:
        table.allow(row, [*state.children, *(self.speller.end_ids if state.ending else ())])

    def complete(self, state: TokenTrie[int]) -> bool:
        return bool(state.ending)

    def text(self, start: TokenTrie[int], tokens: Sequence[int]) -> str | None:
        for token in tokens:
            start = self.advance(start, token)
        phrases = (self.outputs[index] for index in start.ending)
        return next((phrase for phrase in phrases if isinstance(phrase, str)), None)
