"""Keys and values for an unmodified torch model, without reordering them at each step.

A pool holds every token's keys and values once. A model wants them as dense [rows, heads, length,
size] tensors, so a window of that shape is kept beside the pool, and only those of its cells that
differ from the last call are copied: never the prompt, and little of a beam's shared past.

Say that a prompt fills slots 0 and 1, and that two beams have gone on with slots 2 and 3. Then the
second beam takes both places, with the new slots 4 and 5:

    window before      paths asked for      copied from the pool      written by the model
    0 1 2              0 1 3 4              slot 3, to row 0          slot 4
    0 1 3              0 1 3 5              nothing                   slot 5
"""

import numpy as np
import torch
from numpy.typing import NDArray
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from beamstar.neural.prefix_tree import Slots

PAD = -1
_CELLS_AT_ONCE = 256  # keeps the copy in between small


class KVPool:
    """The pool and the window of one kind of attention, for all layers."""

    def __init__(self, example: torch.Tensor, layers: int) -> None:
        _, heads, _, size = example.shape
        self.slots = Slots()
        self.pool = example.new_zeros((0, 2 * layers, heads, size))
        self.window = example.new_zeros((2 * layers, 0, heads, 0, size))
        self._writes = 0
        self._versions = np.zeros(0, np.int64)  # when each slot was last written
        self._held = np.zeros((0, 0), np.int64)  # the version of what each cell of the window holds

    def open(self, paths: NDArray[np.int32], known: int) -> DynamicCache:
        """A cache with the slots `paths[:, :known]`, and space for the rest. `PAD` is masked."""
        rows, length = paths.shape
        self._reserve(rows, length, growing=0 < known < length)
        past = paths[:, :known]
        row, column = np.nonzero(
            (self._held[:rows, :known] != self._versions[past]) & (past != PAD)
        )
        self._held[:rows, known:length] = 0
        slots = past[row, column]
        for first in range(0, len(slots), _CELLS_AT_ONCE):
            r, c, s = (
                self._tensor(a[first : first + _CELLS_AT_ONCE]) for a in (row, column, slots)
            )
            self.window[:, r, :, c] = self.pool[s]
        self._held[row, column] = self._versions[slots]
        cache = DynamicCache()
        views = self.window[:, :rows].unbind()
        cache.layers = [
            _WindowLayer(k, v, known) for k, v in zip(views[::2], views[1::2], strict=True)
        ]
        return cache

    def save(self, paths: NDArray[np.int32], known: int) -> None:
        """Move to the pool what the model wrote after `known`."""
        row, column = np.nonzero(paths[:, known:] != PAD)
        column += known
        slots = paths[row, column]
        self.pool[self._tensor(slots)] = self.window[:, self._tensor(row), :, self._tensor(column)]
        self._versions[slots] = self._writes + 1 + np.arange(len(slots))
        self._writes += len(slots)
        self._held[row, column] = self._versions[slots]

    def free_if_unused(self) -> None:
        """Give all memory back, unless a prefix still holds a slot."""
        if not self.slots.used:
            self.slots.free, self.slots.size = [], 0
            self.pool, self.window = self.pool[:0].clone(), self.window[:, :0, :, :0].clone()
            self._versions, self._held = self._versions[:0], self._held[:0, :0]

    def _reserve(self, rows: int, length: int, growing: bool) -> None:
        if self.slots.size > len(self.pool):
            more = self.slots.size * 3 // 2 - len(self.pool)
            self.pool = torch.cat([self.pool, self.pool.new_zeros((more, *self.pool.shape[1:]))])
            self._versions = np.pad(self._versions, (0, more))
        held_rows, held_length = self._held.shape
        if rows > held_rows or length > held_length:
            shape = rows, length + 32 + length // 4 if growing else length
            layers, _, heads, _, size = self.window.shape
            self.window = self.pool.new_zeros(0)  # Frees the old one first.
            self.window = self.pool.new_zeros((layers, shape[0], heads, shape[1], size))
            self._held = np.zeros(shape, np.int64)

    def _tensor(self, index: NDArray[np.integer]) -> torch.Tensor:
        return torch.as_tensor(index, dtype=torch.int64, device=self.pool.device)


def pool_like(cache: object) -> KVPool | None:
    """A pool for a cache of one key and one value a token, of the same shape in every layer.

    `cache` is what the model made of a single token. Any other kind of cache gives None.
    """
    if type(cache) is not DynamicCache:
        return None
    tensors: list[torch.Tensor | None] = []
    for layer in cache.layers:
        if type(layer) is not DynamicLayer and type(layer) is not DynamicSlidingWindowLayer:
            return None
        tensors += [layer.keys, layer.values]
    while tensors and tensors[-1] is None:  # A decoder may have fewer layers than its encoder.
        tensors.pop()
    kinds = {None if each is None else (each.shape, each.device, each.dtype) for each in tensors}
    if len(kinds) != 1 or tensors[0] is None or tensors[0].shape[2] != 1:
        return None
    return KVPool(tensors[0], len(tensors) // 2)


class _WindowLayer(DynamicLayer):
    """A cache layer that appends in place."""

    def __init__(self, keys: torch.Tensor, values: torch.Tensor, length: int) -> None:
        super().__init__()
        self.dtype, self.device, self.is_initialized = keys.dtype, keys.device, True
        self._window = keys, values
        self._show(length)

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: object, **kwargs: object
    ) -> tuple[torch.Tensor, torch.Tensor]:
        start = self._length
        keys, values = self._show(start + key_states.shape[2])
        keys[:, :, start:], values[:, :, start:] = key_states, value_states
        return keys, values

    def _show(self, length: int) -> tuple[torch.Tensor, torch.Tensor]:
        self._length = length
        shown = self._window[0][:, :, :length], self._window[1][:, :, :length]
        self.keys, self.values = shown
        return shown
