"""BART: the original transformer, with learned positions and a norm after the embeddings.

Marian, mBART, M2M100 and Whisper have the same blocks, and start from `BartParts`.
"""

from dataclasses import replace
from operator import itemgetter

import numpy as np

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.layers import (
    Attention,
    Block,
    FeedForward,
    Network,
    Norm,
    Stack,
    Weight,
    fused,
    layer_norm,
    linear,
    output_layer,
)

SIDES = ("encoder", "decoder")


def bart(config: Config) -> Network:
    parts = BartParts(config)
    encoder, decoder = (
        replace(
            parts.stack(side),
            positions=parts.learned_positions(side),
            first_norm=parts.norm(f"{side}.layernorm_embedding"),
            post_norm=True,
        )
        for side in SIDES
    )
    return parts.network(encoder, decoder, logits_bias=True)


class BartParts:
    """BART's layers, under BART's names."""

    def __init__(self, config: Config, *, key_bias: bool = True) -> None:
        self._config, self._key_bias = config, key_bias
        self.width = config.size("d_model")
        self.context = config.size("max_position_embeddings", 1024)
        self.tied = config.get("tie_word_embeddings", True)
        # Older configs have these keys, which transformers no longer reads.
        config.ignore("add_bias_logits", "add_final_layer_norm", "normalize_before")
        config.ignore("normalize_embedding", "static_position_embeddings", "extra_pos_embeddings")
        config.ignore("num_hidden_layers", "do_blenderbot_90_layernorm")
        # DistilBART's training left these.
        config.ignore("student_encoder_layers", "student_decoder_layers", "replacing_rate")
        config.ignore("save_step", "eos_token_ids")

    def norm(self, name: str) -> Norm:
        return layer_norm(name, self.width)

    def learned_positions(self, side: str) -> Weight:
        """The first two rows are never used."""
        shape = self.context + 2, self.width
        return Weight(f"{side}.embed_positions.weight", shape, view=itemgetter(slice(2, None)))

    def stack(self, side: str) -> Stack:
        """The blocks and the embedding, with no positions and no norms around them."""
        config = self._config
        shared = ("shared.weight", *(f"{each}.embed_tokens.weight" for each in SIDES))
        shape = config.size("vocab_size"), self.width
        return Stack(
            width=self.width,
            embedding=Weight(f"{side}.embed_tokens.weight", shape, shared),
            embedding_scale=self.width**0.5 if config.get("scale_embedding", False) else 1.0,
            blocks=tuple(self._block(side, i) for i in range(config.size(f"{side}_layers"))),
        )

    def network(
        self, encoder: Stack, decoder: Stack, *, logits_bias: bool, head_name: str = "lm_head"
    ) -> Network:
        assert isinstance(decoder.embedding, Weight)
        head = output_layer(decoder.embedding, self.tied, head_name)
        if logits_bias:
            shape = 1, head.outputs
            bias = Weight("final_logits_bias", shape, default=lambda: np.zeros(shape, np.float32))
            head = replace(head, biases=(bias,))
        unused = r"coder\.version$|\.embed_positions\.(weights?|_float_tensor)$"
        return Network(
            encoder=encoder,
            decoder=decoder,
            head=head,
            context=self.context,
            prefixes=("model.", ""),
            unused=unused,
        )

    def _block(self, side: str, layer: int) -> Block:
        name, inner = f"{side}.layers.{layer}", self._config.size(f"{side}_ffn_dim")
        feed_forward = FeedForward(
            norm=self.norm(f"{name}.final_layer_norm"),
            up=linear(f"{name}.fc1", self.width, inner),
            activation=self._config.get("activation_function", "gelu"),
            down=linear(f"{name}.fc2", inner, self.width),
        )
        cross = self._attention(side, f"{name}.encoder_attn", True) if side == "decoder" else None
        return Block(self._attention(side, f"{name}.self_attn", False), feed_forward, cross)

    def _attention(self, side: str, name: str, cross: bool) -> Attention:
        width, n_heads = self.width, self._config.size(f"{side}_attention_heads")
        head_dim = self._config.share("d_model", f"{side}_attention_heads")
        q, v = linear(f"{name}.q_proj", width, width), linear(f"{name}.v_proj", width, width)
        k = linear(f"{name}.k_proj", width, width, self._key_bias)
        return Attention(
            norm=self.norm(f"{name}_layer_norm"),
            projection=q if cross else fused(q, k, v),
            source_projection=fused(k, v) if cross else None,
            out=linear(f"{name}.out_proj", width, width),
            n_heads=n_heads,
            n_kv_heads=n_heads,
            head_dim=head_dim,
            scale=head_dim**-0.5,
        )
