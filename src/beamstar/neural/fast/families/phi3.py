"""Phi-3 and Phi-4: Llama with fused matrices, and LongRoPE for the long contexts."""

from dataclasses import replace
from operator import itemgetter

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.families.llama import LlamaParts
from beamstar.neural.fast.layers import Block, Linear, Network, Weight, linear
from beamstar.neural.fast.positions import rope_settings, rotary


def phi3(config: Config) -> Network:
    config.assume(original_max_position_embeddings=4096, max_position_embeddings=4096)
    config.assume(rms_norm_eps=1e-5)
    config.expect(attention_bias=False, mlp_bias=False, lm_head_bias=False)
    config.ignore("full_attn_mod", "interpolate_factor")
    parts, window = LlamaParts(config), config.optional("sliding_window", int)
    rope, width, inner = rope_settings(config), parts.width, parts.inner
    older_name = rope.get("rope_type", rope.get("type", "")) in ("su", "yarn")
    kind = "longrope" if older_name else None
    positions = rotary(config, rope, parts.head_dim, partial=True, kind=kind)

    def half(layer: int, rows: slice) -> Linear:
        name = f"layers.{layer}.mlp.gate_up_proj.weight"
        weight = Weight(name, (2 * inner, width), view=itemgetter(rows))
        return Linear(width, inner, (weight,), (None,))

    def block(layer: int) -> Block:
        attention = parts.attention(layer, positions, window=window)
        name = f"layers.{layer}.self_attn.qkv_proj"
        qkv = linear(name, width, attention.projection.outputs, bias=False)
        gate, up = half(layer, slice(inner)), half(layer, slice(inner, None))
        return Block(
            replace(attention, projection=qkv), replace(parts.feed_forward(layer), gate=gate, up=up)
        )

    return parts.network(block)
