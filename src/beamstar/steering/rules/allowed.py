"""`allowed`: the output is one of a list."""

from collections.abc import Sequence

from beamstar.search.scorer import Input
from beamstar.search.table import Table
from beamstar.search.tokenizer import Phrase
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import (
    Phrases,
    Speller,
    note_left_out,
    phrase_list,
    token_ids,
    unspellable,
)
from beamstar.steering.token_trie import TokenTrie

_SPELLED_AT_ONCE = (
    1000  # A longer list waits for an input, so as to be spelled in one context only.
)


def build(outputs: Phrases, speller: Speller) -> list[Rule]:
    speller.check_can_end("allowed")
    return [AllowedOutputs(phrase_list(outputs), speller)]


class AllowedOutputs(Rule):
    """The state is a node in a trie of the outputs, as they are spelled after the input."""

    def __init__(self, outputs: Sequence[Phrase], speller: Speller) -> None:
        self.outputs = [each if isinstance(each, str) else token_ids(each) for each in outputs]
        self.speller, self.description = speller, f"is among the {len(outputs):,} allowed"
        self._tries: dict[str, TokenTrie] = {}  # by context
        if len(outputs) <= _SPELLED_AT_ONCE:
            self._trie(speller.usual_context)

    def start(self, input: Input) -> TokenTrie:
        return self._trie(self.speller.context(input))

    def _trie(self, after: str) -> TokenTrie:
        if after not in self._tries:
            spellings = self.speller.outputs(self.outputs, after)
            left_out = [o for o, s in zip(self.outputs, spellings, strict=True) if s is None]
            if left_out and len(left_out) == len(spellings):
                raise unspellable(left_out)
            if left_out and not self._tries:
                note_left_out(left_out, "allowed outputs")
            self._tries[after] = TokenTrie.of(spellings)
        return self._tries[after]

    def advance(self, state: TokenTrie, token: int) -> TokenTrie:
        return state.children.get(token) or TokenTrie.of([])

    def restrict(self, state: TokenTrie, table: Table, row: int) -> None:
        table.allow(row, [*state.children, *(self.speller.end_ids if state.ending else ())])

    def complete(self, state: TokenTrie) -> bool:
        return bool(state.ending)

    def text(self, start: TokenTrie, tokens: Sequence[int]) -> str | None:
        for token in tokens:
            start = self.advance(start, token)
        return next((o for i in start.ending if isinstance(o := self.outputs[i], str)), None)
