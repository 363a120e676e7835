"""The transformer's forward pass, written out as a graph of operations.

Activations are [tokens, width]: no batch axis and no padding. The methods of `Pass` read like any
forward pass, but each only appends operations, once, when the model is loaded.
"""

import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.fast.graph import Graph, Variable, aligned
from beamstar.neural.fast.kernels import matmul
from beamstar.neural.fast.kernels.attention import Attend, StoreKeysValues, scratch_words
from beamstar.neural.fast.kernels.bfloat16 import HAS_PAIRS
from beamstar.neural.fast.kernels.encoder_attention import EncoderAttend
from beamstar.neural.fast.kernels.matmul import (
    ADD,
    BYTES,
    DENSE,
    IDENTITY,
    MULTIPLY,
    PAIRS,
    REPLACE,
    SPARSE,
    MatMul,
    Stage,
    staged_words,
)
from beamstar.neural.fast.kernels.rowwise import Gather, Normalize, Rope
from beamstar.neural.fast.kernels.simd import LANES
from beamstar.neural.fast.layers import ACTIVATIONS, Attention, FeedForward, Linear, Norm, Stack
from beamstar.neural.fast.positions import Float32s, Rotary
from beamstar.neural.fast.weights.store import Weights

# The work of operations other than products, in the products' multiply-adds. These only decide
# when an operation is worth sharing between threads.
ELEMENT_WORK = 12
_ATTENTION_WORK = 200
"""For each element of a query, at a typical number of keys."""


class Activations(NamedTuple):
    """A matrix that exists when the graph runs."""

    address: Variable
    rows: Variable
    width: int


class KVCache:
    """One layer's keys and values, with a slot for each token."""

    def __init__(self, attention: Attention) -> None:
        self.address, self.capacity = Variable(), Variable()
        self._array = aligned((2, attention.n_kv_heads, 0, attention.head_dim), np.float32)
        self.slot_bytes = 2 * attention.n_kv_heads * attention.head_dim * self._array.itemsize

    def keys(self, head: int, slots: NDArray[np.int32]) -> Float32s:
        """A copy of one head's keys, [slots, head_dim]."""
        return self._array[0, head, slots]

    def reserve(self, slots: int, most: int = sys.maxsize) -> None:
        """Hold `slots`. If that takes a larger array, make it half as large again, up to `most`.

        Ctrl-C at any point loses no keys, which other searches may still need.
        """
        _, n_kv_heads, capacity, head_dim = self._array.shape
        if slots > capacity:
            # An odd size keeps the heads from landing on the same cache sets.
            larger = aligned((2, n_kv_heads, min(slots * 3 // 2, most) | 1, head_dim), np.float32)
            larger[:, :, :capacity] = self._array
            self._array = larger
        if self.capacity.value != self._array.shape[2]:
            self.address.set(self._array)
            self.capacity.set(self._array.shape[2])


class Context:
    """What each row attends to, in the form that `kernels/attention.py` describes."""

    def __init__(self) -> None:
        self.slots, self.spans = Variable(), Variable()


def lay_out(paths: list[NDArray[np.int32]]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """The slots and spans of rows that each attend to one path, as its last token."""
    spans, start = list[int](), 0
    for count in map(len, paths):
        spans += start, count, count - 1
        start += count
    return np.concatenate([*paths, _PADDING]), np.array(spans, np.int64).reshape(-1, 3)


_PADDING = np.zeros(LANES, np.int32)


class Pass:
    """Appends layers to a graph.

    With `bfloat16`, products that are not in int8 round their factors to bfloat16, if that is
    faster on this processor.
    """

    def __init__(self, weights: Weights, threads: int, bfloat16: bool = False) -> None:
        self.graph = Graph(threads)
        self.weights, self._in_pairs = weights, bfloat16 and HAS_PAIRS

    def buffer(self, name: str, rows: Variable, width: int) -> Activations:
        return Activations(self.graph.buffer(name, width), rows, width)

    def stage(self, x: Activations, *, mostly_zero: bool = False, exact: bool = False) -> Stage:
        """Copy `x` into the tiled layout that `matmul` reads. The next call overwrites the copy.

        If `exact`, its products are in float32 even with int8 or bfloat16.
        """
        layout = SPARSE if mostly_zero else DENSE
        if not exact:
            layout = BYTES if self.weights.int8 else PAIRS if self._in_pairs else layout
        words = staged_words(layout, x.width)
        staged, scales = self.graph.buffer("staged", words), self.graph.buffer("scales", 1)
        self.graph.need_scratch(matmul.scratch_words(layout, x.width))
        operation = Stage(x.rows, x.address, x.width, layout, words, staged, scales)
        self.graph.add(operation, x.width * ELEMENT_WORK * (6 if layout == BYTES else 1))
        return operation

    def matmul(
        self,
        staged: Stage,
        layer: Linear,
        out: Activations | str,
        *,
        activation: int = IDENTITY,
        cap: float = 0.0,
        mode: int = REPLACE,
    ) -> Activations:
        """`out` may be the name of a buffer."""
        out = self.buffer(out, staged.rows, layer.outputs) if isinstance(out, str) else out
        assert (staged.width, out.width) == (layer.inputs, layer.outputs)
        packed = self.weights.linear(layer, int8=staged.layout == BYTES)
        operation = MatMul(
            rows=staged.rows,
            staged=staged.staged,
            scales=staged.scales,
            layout=staged.layout,
            row_words=staged.row_words,
            format=packed.format,
            panels=packed.planes,
            panel_words=packed.panel_words,
            plane_words=packed.planes.shape[1],
            terms=packed.terms,
            activation=activation,
            cap=cap,
            out=out.address,
            width=out.width,
            mode=mode,
        )
        self.graph.add(operation, layer.inputs * layer.outputs)
        return out

    def normalize(
        self,
        x: Activations,
        norm: Norm,
        out: Activations | str,
        *,
        heads: range = range(1),
        add: bool = False,
    ) -> Activations:
        """With `heads`, each of those is normalised by itself."""
        out = self.buffer(out, x.rows, x.width) if isinstance(out, str) else out
        size = norm.gain.shape[0]
        operation = Normalize(
            rows=x.rows,
            x=x.address,
            out=out.address,
            width=x.width,
            start=heads.start * size,
            runs=len(heads),
            size=size,
            gain_and_bias=self.weights.norm(norm),
            epsilon=norm.epsilon,
            centred=norm.bias is not None,
            add=add,
        )
        self.graph.add(operation, len(heads) * size * ELEMENT_WORK)
        return out

    def store(self, x: Activations, attention: Attention, cache: KVCache, slots: Variable) -> None:
        """Put the keys and values that end each row of `x` in the cache."""
        sizes = attention.n_kv_heads, attention.head_dim
        operation = StoreKeysValues(
            x.rows, x.address, x.width, slots, cache.address, cache.capacity, *sizes
        )
        self.graph.add(operation, 2 * sizes[0] * sizes[1] * ELEMENT_WORK)


class StackPass(Pass):
    """An encoder or a decoder, from its embeddings on. `bind` gives it the rows of one run."""

    def __init__(
        self, stack: Stack, weights: Weights, threads: int, bfloat16: bool = False
    ) -> None:
        super().__init__(weights, threads, bfloat16)
        self.stack = stack
        self.x = Activations(Variable(), Variable(), stack.width)
        self.context, self.slots = Context(), Variable()
        self._cos_sin: dict[Rotary, Variable] = {}
        self._bias: Float32s | None = None
        if bias := stack.relative_bias:
            buckets = np.pad(bias.buckets, LANES, mode="edge")
            self._bias = np.ascontiguousarray(weights.floats(bias.table)[buckets].T)
        if stack.first_norm:
            self.normalize(self.x, stack.first_norm, self.x)

    def set_input(self, x: Float32s) -> None:
        """`x` holds the embeddings, and is overwritten."""
        self.x.address.set(x)
        self.x.rows.set(len(x))
        self.graph.need_rows(len(x))

    def bind(
        self,
        x: Float32s,
        seen: NDArray[np.int32],
        spans: NDArray[np.int64],
        long: NDArray[np.bool_] | None = None,
    ) -> None:
        """`set_input`, with what each row of a decoder attends to. `long` is for LongRoPE."""
        self.set_input(x)
        self.context.slots.set(seen)
        self.context.spans.set(spans)
        self.slots.set(seen[spans[:, 0] + spans[:, 2]])
        for rotary, table in self._cos_sin.items():
            table.set(rotary.cos_sin(spans[:, 2], long))
        self.need_keys(int(spans[:, 1].max()))

    def need_keys(self, longest: int) -> None:
        self.graph.need_scratch(scratch_words(longest, self.stack.blocks[0].attention.head_dim))

    def sublayer_input(self, x: Activations, norm: Norm) -> Activations:
        return x if self.stack.post_norm else self.normalize(x, norm, "normed")

    def project(self, x: Activations, attention: Attention, cache: KVCache) -> Activations:
        """Queries, keys and values. The keys and values also go to the cache."""
        normed = self.sublayer_input(x, attention.norm)
        qkv = self.matmul(self.stage(normed), attention.projection, "qkv")
        n_heads, rotated = attention.n_heads, attention.n_heads + attention.n_kv_heads
        if attention.query_norm:
            self.normalize(qkv, attention.query_norm, qkv, heads=range(n_heads))
        if attention.key_norm:
            self.normalize(qkv, attention.key_norm, qkv, heads=range(n_heads, rotated))
        if rotary := attention.rotary:
            table, pairs = self._cos_sin.setdefault(rotary, Variable()), len(rotary.frequencies)
            operation = Rope(
                x.rows, qkv.address, qkv.width, rotated, attention.head_dim, table, pairs
            )
            self.graph.add(operation, rotated * pairs * ELEMENT_WORK)
        self.store(qkv, attention, cache, self.slots)
        return qkv

    def attend(
        self,
        x: Activations,
        queries: Activations,
        attention: Attention,
        cache: KVCache,
        context: Context,
    ) -> None:
        """Add the attention's output to `x`."""
        mixed = self.buffer("mixed", x.rows, attention.n_heads * attention.head_dim)
        bias = None if attention.source_projection else self._bias
        operation = Attend(
            rows=x.rows,
            queries=queries.address,
            width=queries.width,
            slots=context.slots,
            spans=context.spans,
            kv_cache=cache.address,
            capacity=cache.capacity,
            n_heads=attention.n_heads,
            n_kv_heads=attention.n_kv_heads,
            head_dim=attention.head_dim,
            scale=attention.scale,
            window=attention.sliding_window or 0,
            cap=attention.softcap or 0.0,
            bias=0 if bias is None else bias,
            reach=0 if bias is None else bias.shape[1] // 2,
            out=mixed.address,
        )
        self.graph.add(operation, mixed.width * _ATTENTION_WORK)
        self._add_output(x, self.stage(mixed), attention.out, attention)

    def attend_within_input(
        self, x: Activations, attention: Attention, spans: Variable, *, exact: bool
    ) -> None:
        """Add the output of an encoder's attention to `x`. `exact` is as for `stage`."""
        normed = self.sublayer_input(x, attention.norm)
        qkv = self.matmul(self.stage(normed, exact=exact), attention.projection, "qkv")
        mixed = self.buffer("mixed", x.rows, attention.n_heads * attention.head_dim)
        operation = EncoderAttend(
            rows=x.rows,
            qkv=qkv.address,
            spans=spans,
            n_heads=attention.n_heads,
            head_dim=attention.head_dim,
            scale=attention.scale,
            bias=0 if self._bias is None else self._bias,
            reach=0 if self._bias is None else self._bias.shape[1] // 2,
            out=mixed.address,
            in_pairs=self._in_pairs and not exact and self._bias is None,
        )
        self.graph.add(operation, mixed.width * _ATTENTION_WORK)
        self._add_output(x, self.stage(mixed, exact=exact), attention.out, attention)

    def feed_forward(self, x: Activations, normed: Activations, layer: FeedForward) -> None:
        """Add the layer's output to `x`."""
        staged, activation = self.stage(normed), ACTIVATIONS[layer.activation]
        hidden = self.matmul(staged, layer.gate or layer.up, "hidden", activation=activation)
        if layer.gate:
            self.matmul(staged, layer.up, hidden, mode=MULTIPLY)
        staged = self.stage(hidden, mostly_zero=layer.activation == "relu")
        self._add_output(x, staged, layer.down, layer)

    def gather(self, x: Activations, index: Variable, rows: Variable, name: str) -> Activations:
        out = self.buffer(name, rows, x.width)
        self.graph.add(Gather(rows, x.address, x.width, index, out.address), x.width * ELEMENT_WORK)
        return out

    def output(self, x: Activations) -> Stage:
        """The last hidden state, staged for a product."""
        norm = self.stack.last_norm
        return self.stage(self.normalize(x, norm, "normed") if norm else x)

    def _add_output(
        self, x: Activations, inner: Stage, out: Linear, sublayer: Attention | FeedForward
    ) -> None:
        if sublayer.out_norm:
            output = self.matmul(inner, out, "output")
            self.normalize(output, sublayer.out_norm, x, add=True)
        else:
            self.matmul(inner, out, x, mode=ADD)
        if self.stack.post_norm:
            self.normalize(x, sublayer.norm, x)
