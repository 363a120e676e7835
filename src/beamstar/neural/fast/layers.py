"""The parts in which a family describes a transformer. They name their weights, and hold none.

    mlp = FeedForward(
        norm=layer_norm("h.0.ln_2", 768),
        up=linear("h.0.mlp.up", 768, 3072),
        activation="gelu",
        down=linear("h.0.mlp.down", 3072, 768),
    )

A description follows from the config alone, so a model is known to be supported, and its weights'
names and shapes are known, before any is read.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.fast.config import Unsupported
from beamstar.neural.fast.kernels import matmul
from beamstar.neural.fast.positions import Rotary, Sinusoids

Part = TypeVar("Part")

Tensor: TypeAlias = NDArray[np.generic]
"""Numbers of a floating type. NumPy has no bfloat16, so uint16 stands for it."""

MULTIPLE = 16
"""Widths must be multiples of the widest vector."""
ACTIVATIONS = {
    "relu": matmul.RELU,
    "gelu": matmul.GELU,
    "gelu_new": matmul.GELU_TANH,
    "gelu_fast": matmul.GELU_TANH,
    "gelu_pytorch_tanh": matmul.GELU_TANH,
    "silu": matmul.SILU,
    "swish": matmul.SILU,
}


@dataclass(frozen=True)
class Weight:
    """A tensor of the checkpoint."""

    name: str
    shape: tuple[int, ...]
    tied_to: tuple[str, ...] = ()
    """Other names under which it may be stored."""
    view: Callable[[Tensor], Tensor] | None = None
    """Picks or rearranges its elements."""
    default: Callable[[], Tensor] | None = None
    """Makes it, if the checkpoint lacks it."""


@dataclass(frozen=True)
class Linear:
    """`x @ weight.T + bias`. With several weights, their outputs stand side by side."""

    inputs: int
    outputs: int
    weights: tuple[Weight, ...]
    biases: tuple[Weight | None, ...]

    def __post_init__(self) -> None:
        if self.inputs % MULTIPLE:
            raise Unsupported(f"a layer of width {self.inputs}, no multiple of {MULTIPLE}")


@dataclass(frozen=True)
class Norm:
    """LayerNorm if it has a bias, else RMSNorm."""

    gain: Weight
    bias: Weight | None
    epsilon: float
    gain_offset: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Attention:
    norm: Norm
    projection: Linear
    """To queries, keys and values; in cross-attention, to queries only."""
    source_projection: Linear | None = None
    """In cross-attention, from the encoder's output to keys and values."""
    out: Linear
    n_heads: int
    n_kv_heads: int
    head_dim: int
    scale: float
    rotary: Rotary | None = None
    sliding_window: int | None = None
    softcap: float | None = None
    query_norm: Norm | None = None
    key_norm: Norm | None = None
    out_norm: Norm | None = None
    """Applied to the output before it joins the residual stream."""

    def __post_init__(self) -> None:
        if self.head_dim % MULTIPLE or not self.head_dim:
            raise Unsupported(f"heads of size {self.head_dim}, no multiple of {MULTIPLE}")
        if self.n_heads % self.n_kv_heads:
            raise Unsupported(f"{self.n_heads} heads over {self.n_kv_heads} of keys and values")
        if self.rotary and 2 * len(self.rotary.frequencies) > self.head_dim:
            raise Unsupported("rotary positions that are wider than a head")


@dataclass(frozen=True, kw_only=True)
class FeedForward:
    """`down(activation(up(x)))`, or with a gate, `down(activation(gate(x)) * up(x))`."""

    norm: Norm
    gate: Linear | None = None
    up: Linear
    activation: str
    down: Linear
    out_norm: Norm | None = None

    def __post_init__(self) -> None:
        if self.activation not in ACTIVATIONS:
            raise Unsupported(f"the activation {self.activation!r}")


@dataclass(frozen=True)
class Block:
    attention: Attention
    feed_forward: FeedForward
    cross_attention: Attention | None = None


@dataclass(frozen=True)
class RelativeBias:
    """T5's term for each head and distance, which is added to the attention scores."""

    table: Weight  # [buckets, heads]
    buckets: tuple[int, ...]  # of each distance, from `-reach` to `reach`


@dataclass(frozen=True)
class Convolutions:
    """Whisper's two, of 3 frames each, as linear layers. The second has a stride of 2."""

    first: Linear
    second: Linear


@dataclass(frozen=True, kw_only=True)
class Stack:
    """An encoder or a decoder."""

    width: int
    embedding: Weight | Convolutions
    embedding_scale: float = 1.0
    positions: Weight | Sinusoids | None = None
    """Added to the embeddings."""
    relative_bias: RelativeBias | None = None
    first_norm: Norm | None = None
    blocks: tuple[Block, ...]
    last_norm: Norm | None = None
    post_norm: bool = False
    """Each sublayer normalises its sum with the residual stream, and not its input."""
    parallel: bool = False
    """The attention and the feed-forward layer both read the block's input."""


@dataclass(frozen=True, kw_only=True)
class Description:
    """A whole model. Its parts are in the fields that a subclass adds."""

    prefixes: tuple[str, ...] = ("",)
    """What may stand before the names of its weights."""
    unused: str | None = None
    """A regular expression for the tensors that checkpoints hold, but that have no effect."""


@dataclass(frozen=True, kw_only=True)
class Network(Description):
    encoder: Stack | None = None
    decoder: Stack
    head: Linear
    logit_softcap: float | None = None
    context: int | None = None
    """The most tokens that the decoder has positions for, if it has a limit."""


def linear(name: str, inputs: int, outputs: int, bias: bool = True) -> Linear:
    """torch's `nn.Linear`."""
    offsets = Weight(f"{name}.bias", (outputs,)) if bias else None
    return Linear(inputs, outputs, (Weight(f"{name}.weight", (outputs, inputs)),), (offsets,))


def fused(*layers: Linear) -> Linear:
    """One layer whose outputs are those of several, side by side."""
    return Linear(
        layers[0].inputs,
        sum(layer.outputs for layer in layers),
        tuple(weight for layer in layers for weight in layer.weights),
        tuple(bias for layer in layers for bias in layer.biases),
    )


def output_layer(embedding: Weight, tied: bool, name: str = "lm_head") -> Linear:
    """From the last hidden state to logits. If `tied`, a checkpoint may hold only the embedding."""
    others = (embedding.name, *embedding.tied_to) if tied else ()
    vocabulary, width = embedding.shape
    return Linear(width, vocabulary, (Weight(f"{name}.weight", embedding.shape, others),), (None,))


def layer_norm(name: str, size: int, epsilon: float = 1e-5) -> Norm:
    return Norm(Weight(f"{name}.weight", (size,)), Weight(f"{name}.bias", (size,)), epsilon)


def rms_norm(name: str, size: int, epsilon: float, gain_offset: float = 0.0) -> Norm:
    return Norm(Weight(f"{name}.weight", (size,)), None, epsilon, gain_offset)


def parts_of(whole: object, kind: type[Part]) -> Iterator[Part]:
    """Every part of some kind in a description, such as every `Weight`."""
    if isinstance(whole, kind):
        yield whole
    elif isinstance(whole, tuple):
        for member in whole:
            yield from parts_of(member, kind)
    elif is_dataclass(whole):
        yield from parts_of(tuple(vars(whole).values()), kind)
