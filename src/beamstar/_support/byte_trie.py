"""A trie of byte strings that kernels walk, a byte at a time, in constant time whatever its size.

Node 0 is the empty string, and a parent's number is below its children's. The edges are one hash
table, from `parent * 256 + byte` to the child.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean, lean_kernel

ROOT = 0
OUTSIDE = -1
"""The node of a string that is not a prefix of any string in the trie."""

_SPREAD = 0x9E3779B1  # 2**32 over the golden ratio.


class PackedStrings(NamedTuple):
    """String `i` is `text[offsets[i]:offsets[i + 1]]`."""

    text: NDArray[np.uint8]
    offsets: NDArray[np.int64]

    @classmethod
    def of(cls, strings: Sequence[bytes]) -> "PackedStrings":
        offsets = np.zeros(len(strings) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, strings), np.int64, len(strings)), out=offsets[1:])
        return cls(np.frombuffer(b"".join(strings), np.uint8), offsets)

    @classmethod
    def of_lines(cls, lines: bytes) -> "PackedStrings":
        """The same from one text, with a line end after each string. It is far quicker."""
        ends = np.flatnonzero(np.frombuffer(b"\n" + lines, np.uint8) == ord("\n"))
        return cls(np.frombuffer(lines.replace(b"\n", b""), np.uint8), ends - np.arange(len(ends)))


class ByteTrie(NamedTuple):
    slots: NDArray[np.int32]  # [a power of two] a node, or 0 in an empty slot
    edges: NDArray[np.int64]  # [nodes] parent * 256 + byte


def build_trie(packed: PackedStrings) -> tuple[ByteTrie, NDArray[np.int64]]:
    """The trie of some strings, and the node of each."""
    nodes = np.empty(len(packed.offsets) - 1, np.int64)
    most = len(packed.text) + 1
    slots = np.zeros(1 << (most + most // 2).bit_length(), np.int32)  # At most two thirds full.
    trie = ByteTrie(slots, np.zeros(most, np.int64))
    size = _insert(trie, packed, nodes)
    return ByteTrie(trie.slots, trie.edges[:size].copy()), nodes


@lean
def _slot_of(trie: ByteTrie, edge: int) -> int:
    """The slot that holds an edge's child, or the empty one where it would go."""
    mask = len(trie.slots) - 1
    slot = ((edge & 0x7FFFFFFF) * _SPREAD >> 24) & mask
    while trie.slots[slot] != 0 and trie.edges[trie.slots[slot]] != edge:
        slot = (slot + 1) & mask
    return slot


@lean
def child(trie: ByteTrie, node: int, byte: int) -> int:
    """The node after one more byte, or `OUTSIDE`."""
    if node == OUTSIDE:
        return OUTSIDE
    found = as_int(trie.slots[_slot_of(trie, node * 256 + as_int(byte))])
    return found if found else OUTSIDE


@lean_kernel
def _insert(trie: ByteTrie, strings: PackedStrings, nodes: NDArray[np.int64]) -> int:
    size = 1
    for string in range(len(nodes)):
        node = as_int(ROOT)
        for place in range(strings.offsets[string], strings.offsets[string + 1]):
            edge = node * 256 + as_int(strings.text[place])
            slot = _slot_of(trie, edge)
            if trie.slots[slot] == 0:
                trie.slots[slot], trie.edges[size] = size, edge
                size += 1
            node = as_int(trie.slots[slot])
        nodes[string] = node
    return size


@lean_kernel
def walk(trie: ByteTrie, text: bytes) -> int:
    """The node of a string, or `OUTSIDE`."""
    node = as_int(ROOT)
    for byte in text:
        node = child(trie, node, byte)
    return node


@lean_kernel
def raise_to_descendants(trie: ByteTrie, values: NDArray[np.float64]) -> None:
    """Give each node the highest value among itself and its descendants."""
    for node in range(len(values) - 1, ROOT, -1):
        parent = trie.edges[node] >> 8
        values[parent] = max(values[parent], values[node])
