"""A trie of token sequences, whose nodes are built when first visited."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property


class TokenTrie:
    """A node: the `members` of `sequences`, by index, that share their first `depth` tokens."""

    def __init__(self, sequences: Sequence[Sequence[int]], members: list[int], depth: int) -> None:
        self.sequences, self.members, self.depth = sequences, members, depth

    @classmethod
    def of(cls, sequences: Sequence[Sequence[int] | None]) -> "TokenTrie":
        """The root. A sequence that is None keeps its index, and is left out."""
        members = [index for index, tokens in enumerate(sequences) if tokens is not None]
        return cls([tokens or () for tokens in sequences], members, 0)

    @cached_property
    def ending(self) -> list[int]:
        """The members that end here."""
        return [index for index in self.members if len(self.sequences[index]) == self.depth]

    @cached_property
    def children(self) -> dict[int, "TokenTrie"]:
        """The node after each next token."""
        groups: dict[int, list[int]] = defaultdict(list)
        for index in self.members:
            if len(tokens := self.sequences[index]) > self.depth:
                groups[tokens[self.depth]].append(index)
        return {t: TokenTrie(self.sequences, group, self.depth + 1) for t, group in groups.items()}
