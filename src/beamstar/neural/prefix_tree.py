"""The states of both engines: a tree of prefixes, each owning one slot of keys and values."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Content: TypeAlias = list[int] | NDArray[np.float32]
"""What an encoder reads: token ids, or the features of audio or of an image."""


class Slots:
    """Hands out places in a pool. A freed place is reused before the pool grows."""

    def __init__(self) -> None:
        self.free: list[int] = []
        self.size = 0

    def take(self, count: int) -> list[int]:
        taken = [self.free.pop() for _ in range(min(count, len(self.free)))]
        grown = self.size + count - len(taken)
        taken += range(self.size, grown)
        self.size = grown
        return taken

    @property
    def used(self) -> int:
        return self.size - len(self.free)


class SharedInput:
    """What all the prefixes of one input share. `content` is what an encoder reads, if any.

    With `bfloat16`, the engine may run the encoder in that precision.
    """

    def __init__(self, content: Content | None, prompt_length: int, bfloat16: bool = False) -> None:
        self.content, self.prompt_length, self.bfloat16 = content, prompt_length, bfloat16
        self.encoder_output: NDArray[np.float32] | None = None
        """[positions, width], if the caller has run the encoder. `content` is then the same."""
        self.path: NDArray[np.int32] | None = None  # the slots of the encoder's output
        self.slots: Slots | None = None

    def __del__(self) -> None:
        if self.slots and self.path is not None:
            self.slots.free += self.path.tolist()


class _OwnedSlot:
    """Frees a node's slot once the node is gone.

    The node must have no `__del__` of its own: weak references are still alive while that runs, so
    another thread could find the node in the prompt cache, and go on to use a freed slot.
    """

    __slots__ = ("_slot", "_slots")

    def __init__(self, slots: Slots, slot: int) -> None:
        self._slots, self._slot = slots, slot

    def __del__(self) -> None:
        self._slots.free.append(self._slot)


class PrefixNode:
    """A prompt and the tokens after it. Making one runs nothing; scoring it does."""

    __slots__ = ("__weakref__", "length", "parent", "path", "slot", "source", "token")

    def __init__(self, source: SharedInput, parent: "PrefixNode | None", token: int) -> None:
        self.slot: _OwnedSlot | None = None
        self.source, self.parent, self.token = source, parent, token
        self.length: int = parent.length + 1 if parent else 1
        self.path: NDArray[np.int32] | None = None  # a slot for each token, once it has been run

    def tokens(self) -> list[int]:
        """Every token, the prompt's included."""
        tokens = [self.token]
        prefix = self.parent
        while prefix:
            tokens.append(prefix.token)
            prefix = prefix.parent
        return tokens[::-1]


class ForwardPlan(NamedTuple):
    """What one model call must run."""

    paths: dict[PrefixNode, NDArray[np.int32]]
    """Each token to run, with its slots: those asked for, after any ancestors not yet run."""
    sources: dict[SharedInput, NDArray[np.int32]]
    """Each input to encode, with the slots for its output."""

    def source_path(self, source: SharedInput) -> NDArray[np.int32]:
        return self.sources[source] if source.path is None else source.path


@contextmanager
def planned(
    prefixes: Sequence[PrefixNode],
    slots: Slots,
    source_slots: Slots,
    source_length: Callable[[Content], int] = len,
) -> Iterator[ForwardPlan]:
    """Allocate the slots for scoring `prefixes`. They count as filled unless the block raises.

    A prefix that was scored before runs its last token again, into the same slot.
    """
    plan = ForwardPlan({}, {})
    try:
        for prefix in prefixes:
            _place(prefix, plan.paths, slots)
            source = prefix.source
            if source.content is not None and source.path is None and source not in plan.sources:
                encoded = source.encoder_output is not None
                taken = source_slots.take((len if encoded else source_length)(source.content))
                plan.sources[source] = np.array(taken, np.int32)
        yield plan
    except BaseException:
        slots.free += [int(path[-1]) for p, path in plan.paths.items() if p.path is None]
        source_slots.free += [slot for path in plan.sources.values() for slot in path.tolist()]
        raise
    for prefix, path in plan.paths.items():
        if prefix.path is None:
            prefix.slot, prefix.path = _OwnedSlot(slots, int(path[-1])), path
    for source, path in plan.sources.items():
        source.path, source.slots = path, source_slots


def _place(prefix: PrefixNode, paths: dict[PrefixNode, NDArray[np.int32]], slots: Slots) -> None:
    if prefix.path is not None:
        paths[prefix] = prefix.path
        return
    unrun: list[PrefixNode] = []
    known: PrefixNode | None = prefix
    while known and known.path is None and known not in paths:
        unrun.append(known)
        known = known.parent
    path = np.empty(prefix.length, np.int32)
    if known:
        path[: known.length] = paths[known] if known.path is None else known.path
    path[prefix.length - len(unrun) :] = slots.take(len(unrun))
    for link in reversed(unrun):
        paths[link] = path[: link.length]
