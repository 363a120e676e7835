"""`allowed`: the output is one of a list."""

from collections.abc import Sequence
from typing import TypeAlias

from beamstar.search.scorer import Input
from beamstar.search.table import Table
from beamstar.search.tokenizer import Phrase
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Phrases, Speller, phrase_list

_TokenTrie: TypeAlias = dict[int, "_TokenTrie"]


def build(outputs: Phrases, speller: Speller) -> list[Rule]:
    speller.check_can_end("allowed")
    return [AllowedOutputs(phrase_list(outputs), speller)]


class AllowedOutputs(Rule):
    """The state is a node of a trie of the outputs' tokens, their end tokens included."""

    def __init__(self, outputs: Sequence[Phrase], speller: Speller) -> None:
        self.root: _TokenTrie = {}
        self.end_ids = speller.end_ids
        for output in outputs:
            node = self.root
            for token in speller.output(output):
                node = node.setdefault(token, {})
            node.update({end: {} for end in self.end_ids})
        self.description = f"is among the {len(outputs):,} allowed"

    def start(self, input: Input) -> _TokenTrie:
        return self.root

    def advance(self, state: _TokenTrie, token: int) -> _TokenTrie:
        return state.get(token, {})

    def restrict(self, state: _TokenTrie, table: Table, row: int) -> None:
        table.allow(row, list(state))

    def complete(self, state: _TokenTrie) -> bool:
        return self.end_ids[0] in state
