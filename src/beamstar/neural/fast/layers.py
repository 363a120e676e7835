"""One set of transformer parts. Activations are [tokens, width]: no batch axis and no padding."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.fast.kernels import ops
from beamstar.neural.fast.kernels.matmul import (
    ADD,
    IDENTITY,
    MULTIPLY,
    REPLACE,
    Float32s,
    product,
    shared_product,
)
from beamstar.neural.fast.kernels.simd import aligned
from beamstar.neural.fast.weights import Packed

NO_BIAS = np.zeros((0, 0), np.float32)


class Seen(NamedTuple):
    """What each token attends to."""

    slots: NDArray[np.int32]  # every token's slots, end to end
    spans: NDArray[np.int64]  # [tokens, 3]: its start and count among those, and its own position

    def of(self, rows: NDArray[np.int64]) -> "Seen":
        return Seen(self.slots, self.spans[rows])


class TokenBatch(NamedTuple):
    """The tokens of one pass through a stack."""

    ids: NDArray[np.int64]
    slots: NDArray[np.int32]  # where each one's key and value go
    own: Seen
    source: Seen | None = None
    wanted: NDArray[np.int64] | None = None  # the rows whose output is needed, if not all


@dataclass
class Linear:
    packed: Packed
    outputs: int
    threads: int
    activation: int = IDENTITY

    def __call__(self, x: Float32s, out: Float32s | None = None, mode: int = REPLACE) -> Float32s:
        if out is None:
            out = np.empty((len(x), self.outputs), np.float32)
        if self.threads == 1:
            product(x, *self.packed, self.activation, out, mode)
        else:
            shared_product(x, *self.packed, self.activation, out, mode, self.threads)
        return out


@dataclass
class Norm:
    gain_and_bias: Float32s
    epsilon: float
    centred: bool

    def __call__(self, x: Float32s) -> Float32s:
        out = np.empty_like(x)
        ops.normalize(x, self.gain_and_bias, self.epsilon, self.centred, out)
        return out


@dataclass
class Attention:
    """Owns one layer's part of the pool. Cross-attention fills it once, from the encoder."""

    norm: Norm
    project: Linear  # to queries, keys and values; for cross-attention, to queries only
    out: Linear
    heads: int
    shared_heads: int  # of keys and values
    size: int
    scale: float
    project_source: Linear | None = None
    pool: Float32s = field(init=False)

    def __post_init__(self) -> None:
        self.pool = aligned((2, self.shared_heads, 0, self.size))

    def reserve(self, slots: int) -> None:
        old = self.pool
        if slots > old.shape[2]:
            # An odd size keeps the heads from landing on the same cache sets.
            self.pool = aligned((2, self.shared_heads, slots * 3 // 2 | 1, self.size))
            self.pool[:, :, : old.shape[2]] = old

    def add(self, x: Float32s, queries: Float32s, seen: Seen, bias: Float32s = NO_BIAS) -> None:
        """Add the attention's output to `x`."""
        mixed = np.empty((len(x), self.heads * self.size), np.float32)
        arguments = queries, self.pool, tuple(seen), self.scale, bias, mixed
        if self.out.threads == 1:
            ops.attend(*arguments, 0, 1)
        else:
            ops.shared_attend(*arguments, self.out.threads)
        self.out(mixed, x, ADD)


@dataclass
class FeedForward:
    norm: Norm
    up: Linear  # with the activation
    down: Linear
    gated: Linear | None = None  # multiplies the activation

    def add(self, x: Float32s, normed: Float32s) -> None:
        hidden = self.up(normed)
        if self.gated:
            self.gated(normed, hidden, MULTIPLY)
        self.down(hidden, x, ADD)


class Block(NamedTuple):
    own: Attention
    feed_forward: FeedForward
    cross: Attention | None = None


@dataclass(kw_only=True)
class Stack:
    """An encoder or a decoder. Families differ in which of these they have."""

    embeddings: Float32s
    blocks: list[Block]
    embedding_scale: float = 1.0
    positions: Float32s | None = None  # added to the embeddings
    frequencies: Float32s | None = None  # of rotary positions
    rotary_scale: float = 1.0
    bias: Float32s = field(default_factory=NO_BIAS.copy)  # by head and distance
    first_norm: Norm | None = None
    last_norm: Norm | None = None
    norm_after: bool = False  # each sublayer's residual sum, rather than before its input

    def __call__(self, tokens: TokenBatch) -> Float32s:
        """The last hidden state of the wanted tokens. Every token's key and value is stored."""
        own, source, after = tokens.own, tokens.source, self.norm_after
        x, turns = self._embed(tokens.ids, own.spans[:, 2])
        for block in self.blocks:
            attention, feed_forward, cross = block
            projected = attention.project(x if after else attention.norm(x))
            if turns:
                ops.rotate(projected, attention.heads + attention.shared_heads, *turns)
            ops.remember(projected, attention.pool, tokens.slots)
            if tokens.wanted is not None and block is self.blocks[-1]:
                # The other tokens have left all that later ones need of them.
                x, projected = x[tokens.wanted], projected[tokens.wanted]
                own, source = own.of(tokens.wanted), source and source.of(tokens.wanted)
            attention.add(x, projected, own, self.bias)
            x = attention.norm(x) if after else x
            if cross and source:
                cross.add(x, cross.project(x if after else cross.norm(x)), source)
                x = cross.norm(x) if after else x
            feed_forward.add(x, x if after else feed_forward.norm(x))
            x = feed_forward.norm(x) if after else x
        return self.last_norm(x) if self.last_norm else x

    def _embed(
        self, ids: NDArray[np.int64], positions: NDArray[np.int64]
    ) -> tuple[Float32s, tuple[Float32s, Float32s] | None]:
        x = self.embeddings[ids] * np.float32(self.embedding_scale)
        if self.positions is not None:
            x += self.positions[positions]
        if self.first_norm:
            x = self.first_norm(x)
        if self.frequencies is None:
            return x, None
        angles = positions[:, None].astype(np.float32) * self.frequencies
        return x, (np.cos(angles) * self.rotary_scale, np.sin(angles) * self.rotary_scale)


class Network(NamedTuple):
    decoder: Stack
    head: Linear
    encoder: Stack | None = None
