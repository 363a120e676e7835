"""FastConformer (Rekesh et al. 2023), Parakeet's encoder, described from its `encoder_config`.

features → convolutions that halve time and frequency → a linear layer → blocks
block:     ½ feed-forward → attention → convolution → ½ feed-forward → norm
"""

from dataclasses import dataclass

import numpy as np

from beamstar.neural.fast.config import Config, Unsupported
from beamstar.neural.fast.layers import (
    Attention,
    FeedForward,
    Linear,
    Norm,
    Tensor,
    Weight,
    fused,
    layer_norm,
    linear,
)
from beamstar.neural.fast.weights.packed import as_float32


@dataclass(frozen=True)
class Filters:
    """A depthwise convolution."""

    kernel: Weight  # [channels, 1, frames] or [channels, 1, frames, bins]
    bias: Weight | None
    batch_norm: tuple[Weight, ...] = ()  # gain, bias, mean and variance


@dataclass(frozen=True)
class Halving:
    """One convolution with a stride of 2. The first has no pointwise layer."""

    filters: Filters
    pointwise: Linear | None


@dataclass(frozen=True, kw_only=True)
class ConvolutionModule:
    """`out(silu(filters(up(x) * sigmoid(gate(x)))))`."""

    norm: Norm
    up: Linear
    gate: Linear
    filters: Filters
    out: Linear


@dataclass(frozen=True, kw_only=True)
class ConformerBlock:
    first_feed_forward: FeedForward
    attention: Attention
    position_projection: Linear
    query_biases: tuple[Weight, Weight]  # for the keys, and for the positions
    convolution: ConvolutionModule
    last_feed_forward: FeedForward
    norm: Norm


@dataclass(frozen=True, kw_only=True)
class Conformer:
    bins: int
    width: int
    halvings: tuple[Halving, ...]
    projection: Linear
    input_scale: float
    blocks: tuple[ConformerBlock, ...]


def fast_conformer(config: Config) -> Conformer:
    config.assume(hidden_size=1024, num_attention_heads=8)
    config.expect(hidden_act="silu", subsampler_hidden_act="relu")
    config.expect(subsampling_conv_kernel_size=3, subsampling_conv_stride=2)
    config.ignore("dropout_positions", "num_key_value_heads")
    width, bins = config.size("hidden_size"), config.size("num_mel_bins", 80)
    channels = config.size("subsampling_conv_channels", 256)
    factor = config.size("subsampling_factor", 8)
    if factor < 2 or factor.bit_count() > 1 or bins % factor:
        raise Unsupported(f"subsampling_factor={factor} with {bins} mel bins")

    def filters(index: int) -> Filters:
        name = f"encoder.subsampling.layers.{index}"
        kernel = Weight(f"{name}.weight", (channels, 1, 3, 3))
        return Filters(kernel, Weight(f"{name}.bias", (channels,)))

    def by_bin(matrix: Tensor) -> Tensor:
        return matrix.reshape(width, channels, -1).swapaxes(1, 2).reshape(width, -1)

    halvings = [Halving(filters(0), None)]
    for index in range(2, 3 * (factor.bit_length() - 2), 3):
        name = f"encoder.subsampling.layers.{index + 1}"
        halvings.append(Halving(filters(index), pointwise(name, channels, channels, axes=2)))
    inputs, name = channels * bins // factor, "encoder.subsampling.linear"
    matrix = Weight(f"{name}.weight", (width, inputs), view=by_bin)
    layers = range(config.size("num_hidden_layers", 24))
    return Conformer(
        bins=bins,
        width=width,
        halvings=tuple(halvings),
        projection=Linear(inputs, width, (matrix,), (Weight(f"{name}.bias", (width,)),)),
        input_scale=width**0.5 if config.get("scale_input", True) else 1.0,
        blocks=tuple(_block(config, f"encoder.layers.{layer}") for layer in layers),
    )


def pointwise(
    name: str,
    inputs: int,
    outputs: int,
    bias: bool = True,
    *,
    axes: int = 1,
    part: int = 0,
    parts: int = 1,
) -> Linear:
    """A convolution of size 1 as a linear layer, or one of the equal `parts` of its outputs."""
    own, total = slice(part * outputs, (part + 1) * outputs), parts * outputs
    shape = total, inputs, *[1] * axes
    matrix = Weight(f"{name}.weight", shape, view=lambda all: all.reshape(total, inputs)[own])
    offsets = Weight(f"{name}.bias", (total,), view=lambda all: all[own]) if bias else None
    return Linear(inputs, outputs, (matrix,), (offsets,))


def _block(config: Config, name: str) -> ConformerBlock:
    width, bias = config.size("hidden_size"), config.get("attention_bias", True)
    n_heads = config.size("num_attention_heads")
    head_dim = config.share("hidden_size", "num_attention_heads")
    query, key, value, out = (
        linear(f"{name}.self_attn.{each}_proj", width, width, bias) for each in "qkvo"
    )
    u, v = (Weight(f"{name}.self_attn.bias_{each}", (n_heads, head_dim)) for each in "uv")
    return ConformerBlock(
        first_feed_forward=_feed_forward(config, name, "feed_forward1"),
        attention=Attention(
            norm=layer_norm(f"{name}.norm_self_att", width),
            projection=fused(query, key, value),
            out=out,
            n_heads=n_heads,
            n_kv_heads=n_heads,
            head_dim=head_dim,
            scale=head_dim**-0.5,
        ),
        position_projection=linear(f"{name}.self_attn.relative_k_proj", width, width, False),
        query_biases=(u, v),
        convolution=_convolution(config, name),
        last_feed_forward=_feed_forward(config, name, "feed_forward2"),
        norm=layer_norm(f"{name}.norm_out", width),
    )


def _feed_forward(config: Config, block: str, name: str) -> FeedForward:
    """A block adds half of its output, so its last layer is halved, which is exact."""
    width, hidden = config.size("hidden_size"), config.size("intermediate_size", 4096)
    bias, down = config.get("attention_bias", True), f"{block}.{name}.linear2"
    matrix = Weight(f"{down}.weight", (width, hidden), view=_halved)
    offsets = Weight(f"{down}.bias", (width,), view=_halved) if bias else None
    return FeedForward(
        norm=layer_norm(f"{block}.norm_{name}", width),
        up=linear(f"{block}.{name}.linear1", width, hidden, bias),
        activation="silu",
        down=Linear(hidden, width, (matrix,), (offsets,)),
    )


def _halved(tensor: Tensor) -> Tensor:
    return as_float32(tensor) * np.float32(0.5)


def _convolution(config: Config, block: str) -> ConvolutionModule:
    width, bias = config.size("hidden_size"), config.get("convolution_bias", True)
    if (taps := config.size("conv_kernel_size", 9)) % 2 == 0:
        raise Unsupported(f"conv_kernel_size={taps}")
    name, statistics = f"{block}.conv", ("weight", "bias", "running_mean", "running_var")
    up, gate = (
        pointwise(f"{name}.pointwise_conv1", width, width, bias, part=part, parts=2)
        for part in range(2)
    )
    filters = Filters(
        Weight(f"{name}.depthwise_conv.weight", (width, 1, taps)),
        Weight(f"{name}.depthwise_conv.bias", (width,)) if bias else None,
        tuple(Weight(f"{name}.norm.{each}", (width,)) for each in statistics),
    )
    return ConvolutionModule(
        norm=layer_norm(f"{block}.norm_conv", width),
        up=up,
        gate=gate,
        filters=filters,
        out=pointwise(f"{name}.pointwise_conv2", width, width, bias),
    )
