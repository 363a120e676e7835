"""Keys and values that prompts share where they start alike, kept from one call to the next.

The cache is a trie of the engine's own `PrefixNode`s. Before a new prompt is run, all its tokens
but the last are replaced with the trie's nodes for the same tokens:

    "Be brief . Hi"     Be ─ brief ─ . ─ Hi       A node that has been run is not run again. The
    "Be brief . Bye"                  └─ Bye      last is always run, since its logits are needed.

A node lives, and is found, for as long as a search or the cache holds it. A token's keys and values
depend only on the tokens before it, and never on its batch, so sharing changes no bit.
"""

from collections import OrderedDict
from collections.abc import Iterable
from weakref import WeakValueDictionary

from beamstar.neural.prefix_tree import PrefixNode, SharedInput

_ANY_INPUT = SharedInput(None, 0)


class PromptCache:
    """Holds the `capacity` tokens that were used last. Only one thread may use it at a time.

    With LongRoPE, a prefix of more than `short_length` tokens has other keys from its start.
    """

    def __init__(self, capacity: int, short_length: int = 0) -> None:
        self.capacity, self._short_length = capacity, short_length
        # A node is found by its parent and its token. A first token's parent is whether it is long.
        self._nodes = WeakValueDictionary[tuple[PrefixNode | bool, int], PrefixNode]()
        self._held = OrderedDict[PrefixNode, None]()  # least recently used first

    def __len__(self) -> int:
        return len(self._held)

    def clear(self) -> None:
        self._held.clear()

    def share(self, prefixes: Iterable[PrefixNode]) -> None:
        """Move each prompt that has not been run onto the trie."""
        for prefix in prefixes:
            last = prefix
            while last.parent and last.parent.path is None and last.parent.source is not _ANY_INPUT:
                if last.length <= last.source.prompt_length:
                    self._move(last, prefix.length > self._short_length)
                    break
                last = last.parent

    def _move(self, last: PrefixNode, is_long: bool) -> None:
        assert last.parent
        chain: list[PrefixNode] = []
        parent = None
        for token in last.parent.tokens():
            key = parent or is_long, token
            if (node := self._nodes.get(key)) is None:
                node = self._nodes[key] = PrefixNode(_ANY_INPUT, parent, token)
            chain.append(parent := node)
        last.parent = parent
        for node in reversed(chain[: self.capacity]):  # So a prompt is dropped from its end.
            self._held[node] = None
            self._held.move_to_end(node)
        while len(self._held) > self.capacity:
            self._held.popitem(last=False)
