"""Qwen2 is Llama with biased queries, keys and values. Qwen3 normalises queries and keys."""

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.families.llama import LlamaParts
from beamstar.neural.fast.layers import Block, Network
from beamstar.neural.fast.positions import rope_settings, rotary


def qwen2(config: Config) -> Network:
    config.expect(use_mrope=False)
    return _qwen(config, qkv_bias=True, out_bias=False, head_norms=False)


def qwen3(config: Config) -> Network:
    config.assume(head_dim=128)
    bias = config.get("attention_bias", False)
    return _qwen(config, qkv_bias=bias, out_bias=bias, head_norms=True)


def _qwen(config: Config, *, qkv_bias: bool, out_bias: bool, head_norms: bool) -> Network:
    config.assume(num_key_value_heads=32, sliding_window=4096, max_position_embeddings=32768)
    parts, window = LlamaParts(config), config.optional("sliding_window", int)
    positions = rotary(config, rope_settings(config), parts.head_dim)
    window = window if config.get("use_sliding_window", False) else None
    first_sliding = config.get("max_window_layers", 28)
    slides = parts.sliding_layers(lambda layer: layer >= first_sliding)

    def block(layer: int) -> Block:
        attention = parts.attention(
            layer,
            positions,
            window=window if slides[layer] else None,
            qkv_bias=qkv_bias,
            out_bias=out_bias,
            head_norms=head_norms,
        )
        return Block(attention, parts.feed_forward(layer))

    return parts.network(block)
