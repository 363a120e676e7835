"""Gemma 2 and 3: Llama with a norm on both sides of each sublayer, and windows in most layers.

Gemma 2 caps its attention scores. Gemma 3 normalises queries and keys instead, and has other rotary
positions in the layers with a window.
"""

from dataclasses import replace

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.families.llama import LlamaParts
from beamstar.neural.fast.layers import Block, Network, Norm, rms_norm
from beamstar.neural.fast.positions import Rotary, rope_settings, rotary


def gemma2(config: Config) -> Network:
    config.assume(final_logit_softcapping=30.0, attn_logit_softcapping=50.0)
    config.assume(max_position_embeddings=8192)
    config.ignore("sliding_window_size")
    parts = _GemmaParts(config)
    positions = rotary(config, rope_settings(config), parts.head_dim)
    softcap = config.optional("attn_logit_softcapping", float)
    return parts.gemma(2, positions, positions, softcap=softcap, head_norms=False)


def gemma3(config: Config) -> Network:
    config.assume(vocab_size=262208, max_position_embeddings=131072)
    config.expect(attn_logit_softcapping=None)
    parts, by_layer = _GemmaParts(config), config.section("rope_parameters")
    older = {"rope_theta": config.get("rope_theta", 1e6)}
    full = by_layer.section("full_attention", older, config.get("rope_scaling", {}))
    older = {"rope_theta": config.get("rope_local_base_freq", 1e4)}
    sliding = by_layer.section("sliding_attention", older)
    return parts.gemma(
        config.size("sliding_window_pattern", 6),
        rotary(config, full, parts.head_dim),
        rotary(config, sliding, parts.head_dim),
        softcap=None,
        head_norms=True,
    )


def gemma3_with_vision(config: Config) -> Network:
    """The larger Gemma 3 models also read images. Text alone needs only their language model."""
    config.ignore("vision_config", "mm_tokens_per_image")
    config.ignore("boi_token_index", "eoi_token_index", "image_token_index")
    config.expect(tie_word_embeddings=True)
    config.ignore("vocab_size")
    text = config.section("text_config")
    text.expect(final_logit_softcapping=None)
    return replace(
        gemma3(text),
        prefixes=("model.language_model.", "language_model.model.", "language_model.", ""),
        unused="vision_tower|multi_modal_projector",
    )


class _GemmaParts(LlamaParts):
    def __init__(self, config: Config) -> None:
        config.assume(num_attention_heads=8, num_key_value_heads=4, head_dim=256)
        config.assume(sliding_window=4096, tie_word_embeddings=True)
        config.expect(use_bidirectional_attention=False)
        config.ignore("hidden_act")
        super().__init__(config, activation=config.get("hidden_activation", "gelu_pytorch_tanh"))

    def norm(self, name: str, size: int | None = None) -> Norm:
        return rms_norm(name, size or self.width, self.epsilon, gain_offset=1.0)

    def gemma(
        self, period: int, full: Rotary, sliding: Rotary, *, softcap: float | None, head_norms: bool
    ) -> Network:
        """By default, every `period`-th layer attends to everything."""
        config = self._config
        slides = self.sliding_layers(lambda layer: (layer + 1) % period != 0)
        window, bias = config.optional("sliding_window", int), config.get("attention_bias", False)

        def block(layer: int) -> Block:
            attention = self.attention(
                layer,
                sliding if slides[layer] else full,
                window=window if slides[layer] else None,
                qkv_bias=bias,
                out_bias=bias,
                head_norms=head_norms,
            )
            attention = replace(
                attention,
                scale=config.get("query_pre_attn_scalar", 256.0) ** -0.5,
                softcap=softcap,
                out_norm=self.norm(f"layers.{layer}.post_attention_layernorm"),
            )
            feed_forward = replace(
                self.feed_forward(layer),
                norm=self.norm(f"layers.{layer}.pre_feedforward_layernorm"),
                out_norm=self.norm(f"layers.{layer}.post_feedforward_layernorm"),
            )
            return Block(attention, feed_forward)

        network = self.network(block, embedding_scale=self.width**0.5)
        return replace(network, logit_softcap=config.optional("final_logit_softcapping", float))
