"""A trie of token sequences, and a list of outputs as such a trie."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Generic, Self, TypeVar

from beamstar.search.tokenizer import Phrase
from beamstar.steering.speller import Speller, note_left_out, token_ids, unspellable

_Value = TypeVar("_Value")


class TokenTrie(Generic[_Value]):
    """A node, whose `entries` share their first `depth` tokens. Each is tokens and their value.

    Children are built when first asked for, so a long list costs little until it is searched.
    """

    def __init__(self, entries: list[tuple[Sequence[int], _Value]], depth: int = 0) -> None:
        self.entries, self.depth = entries, depth

    @cached_property
    def ending(self) -> list[_Value]:
        """The values of the entries that end here."""
        return [value for tokens, value in self.entries if len(tokens) == self.depth]

    @cached_property
    def children(self) -> dict[int, Self]:
        """The node after each next token."""
        groups: dict[int, list[tuple[Sequence[int], _Value]]] = defaultdict(list)
        for entry in self.entries:
            if len(entry[0]) > self.depth:
                groups[entry[0][self.depth]].append(entry)
        return {token: type(self)(group, self.depth + 1) for token, group in groups.items()}


class OutputList:
    """Whole outputs, spelled once for each context. `name` is what a warning calls them."""

    def __init__(self, phrases: Iterable[Phrase], speller: Speller, name: str) -> None:
        self.phrases = [each if isinstance(each, str) else token_ids(each) for each in phrases]
        self._speller, self._name = speller, name
        self._tries: dict[str, TokenTrie[int]] = {}

    def trie(self, context: str) -> TokenTrie[int]:
        """Its values are indices into `phrases`. Those that cannot be spelled are left out."""
        if context not in self._tries:
            spellings = self._speller.outputs(self.phrases, context)
            left_out = [p for p, s in zip(self.phrases, spellings, strict=True) if s is None]
            if left_out and len(left_out) == len(spellings):
                raise unspellable(left_out)
            if left_out and not self._tries:
                note_left_out(left_out, self._name)
            self._tries[context] = TokenTrie(
                [(tokens, index) for index, tokens in enumerate(spellings) if tokens is not None]
            )
        return self._tries[context]
