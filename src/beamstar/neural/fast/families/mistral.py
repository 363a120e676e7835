"""Mistral: Llama, with a sliding window in every layer."""

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.families.llama import LlamaParts
from beamstar.neural.fast.layers import Block, Network
from beamstar.neural.fast.positions import rope_settings, rotary


def mistral(config: Config) -> Network:
    config.assume(num_key_value_heads=8, sliding_window=4096, max_position_embeddings=131072)
    parts, window = LlamaParts(config), config.optional("sliding_window", int)
    positions = rotary(config, rope_settings(config), parts.head_dim)
    config.expect(attention_bias=False, mlp_bias=False)
    return parts.network(
        lambda layer: Block(
            parts.attention(layer, positions, window=window), parts.feed_forward(layer)
        )
    )
