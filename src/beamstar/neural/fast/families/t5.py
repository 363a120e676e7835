"""T5 and Flan-T5: no biases, RMSNorm, and a relative position bias in attention."""

from dataclasses import replace

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.layers import (
    Attention,
    Block,
    FeedForward,
    Network,
    RelativeBias,
    Stack,
    Weight,
    fused,
    linear,
    output_layer,
    rms_norm,
)
from beamstar.neural.fast.positions import relative_buckets


def t5(config: Config) -> Network:
    width, inner = config.size("d_model"), config.size("d_ff")
    n_heads, head_dim = config.size("num_heads"), config.size("d_kv")
    epsilon, vocabulary = config.get("layer_norm_epsilon", 1e-6), config.size("vocab_size")
    kind, tied = config.get("feed_forward_proj", "relu"), config.get("tie_word_embeddings", True)
    gated = config.get("is_gated_act", kind.startswith("gated-"))
    activation = "gelu_new" if kind == "gated-gelu" else kind.removeprefix("gated-")

    def attention(sublayer: str, cross: bool) -> Attention:
        name = f"{sublayer}.{'EncDecAttention' if cross else 'SelfAttention'}"
        q, k, v = (linear(f"{name}.{x}", width, n_heads * head_dim, bias=False) for x in "qkv")
        return Attention(
            norm=rms_norm(f"{sublayer}.layer_norm", width, epsilon),
            projection=q if cross else fused(q, k, v),
            source_projection=fused(k, v) if cross else None,
            out=linear(f"{name}.o", n_heads * head_dim, width, bias=False),
            n_heads=n_heads,
            n_kv_heads=n_heads,
            head_dim=head_dim,
            scale=1.0,
        )

    def block(name: str, is_decoder: bool) -> Block:
        last = f"{name}.layer.{2 if is_decoder else 1}"
        dense = f"{last}.DenseReluDense"
        feed_forward = FeedForward(
            norm=rms_norm(f"{last}.layer_norm", width, epsilon),
            gate=linear(f"{dense}.wi_0", width, inner, bias=False) if gated else None,
            up=linear(f"{dense}.wi_1" if gated else f"{dense}.wi", width, inner, bias=False),
            activation=config.get("dense_act_fn", activation),
            down=linear(f"{dense}.wo", inner, width, bias=False),
        )
        cross = attention(f"{name}.layer.1", cross=True) if is_decoder else None
        return Block(attention(f"{name}.layer.0", cross=False), feed_forward, cross)

    def stack(side: str, layers: int, scale: float) -> Stack:
        buckets = config.size("relative_attention_num_buckets", 32)
        reach = config.size("relative_attention_max_distance", 128)
        table = f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"
        return Stack(
            width=width,
            embedding=replace(shared, name=f"{side}.embed_tokens.weight"),
            relative_bias=RelativeBias(
                Weight(table, (buckets, n_heads)),
                relative_buckets(buckets, reach, bidirectional=side == "encoder"),
            ),
            blocks=tuple(block(f"{side}.block.{i}", side == "decoder") for i in range(layers)),
            last_norm=replace(rms_norm(f"{side}.final_layer_norm", width, epsilon), scale=scale),
        )

    names = "shared.weight", "decoder.embed_tokens.weight", "encoder.embed_tokens.weight"
    shared, layers = Weight(names[0], (vocabulary, width), names), config.size("num_layers")
    scale = width**-0.5 if config.get("scale_decoder_outputs", tied) else 1.0
    return Network(
        encoder=stack("encoder", layers, 1.0),
        decoder=stack("decoder", config.size("num_decoder_layers", layers), scale),
        head=output_layer(shared, tied),
        unused=r"EncDecAttention\.relative_attention_bias",
    )
