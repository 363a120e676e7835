"""GPT-NeoX and Pythia: rotary positions on a part of each head, and two sublayers in parallel."""

from dataclasses import replace

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.layers import (
    Attention,
    Block,
    FeedForward,
    Linear,
    Network,
    Stack,
    Tensor,
    Weight,
    layer_norm,
    linear,
    output_layer,
)
from beamstar.neural.fast.positions import rope_settings, rotary


def gpt_neox(config: Config) -> Network:
    width, inner = config.size("hidden_size"), config.size("intermediate_size")
    n_heads = config.size("num_attention_heads")
    head_dim = config.share("hidden_size", "num_attention_heads")
    epsilon, bias = config.get("layer_norm_eps", 1e-5), config.get("attention_bias", True)
    base, share = config.get("rotary_emb_base", 10000.0), config.get("rotary_pct", 0.25)
    config.expect(rope_theta=base, partial_rotary_factor=share)  # transformers does not read these.
    rope = rope_settings(config, rope_theta=base, partial_rotary_factor=share)
    positions = rotary(config, rope, head_dim, partial=True)

    def queries_first(tensor: Tensor) -> Tensor:
        """Each head's query, key and value are stored together."""
        return tensor.reshape(n_heads, 3, -1).swapaxes(0, 1).reshape(tensor.shape)

    def block(layer: int) -> Block:
        name = f"layers.{layer}.attention.query_key_value"
        weight = Weight(f"{name}.weight", (3 * width, width), view=queries_first)
        offsets = Weight(f"{name}.bias", (3 * width,), view=queries_first) if bias else None
        attention = Attention(
            norm=layer_norm(f"layers.{layer}.input_layernorm", width, epsilon),
            projection=Linear(width, 3 * width, (weight,), (offsets,)),
            out=linear(f"layers.{layer}.attention.dense", width, width, bias),
            n_heads=n_heads,
            n_kv_heads=n_heads,
            head_dim=head_dim,
            scale=head_dim**-0.5,
            rotary=positions,
        )
        feed_forward = FeedForward(
            norm=layer_norm(f"layers.{layer}.post_attention_layernorm", width, epsilon),
            up=linear(f"layers.{layer}.mlp.dense_h_to_4h", width, inner),
            activation=config.get("hidden_act", "gelu"),
            down=linear(f"layers.{layer}.mlp.dense_4h_to_h", inner, width),
        )
        return Block(attention, feed_forward)

    embedding = Weight("embed_in.weight", (config.size("vocab_size"), width))
    decoder = Stack(
        width=width,
        embedding=embedding,
        blocks=tuple(map(block, range(config.size("num_hidden_layers")))),
        last_norm=layer_norm("final_layer_norm", width, epsilon),
        parallel=config.get("use_parallel_residual", True),
    )
    head = output_layer(embedding, config.get("tie_word_embeddings", False))
    (weight,) = head.weights  # Files call it embed_out.
    head = replace(head, weights=(replace(weight, tied_to=("embed_out.weight", *weight.tied_to)),))
    buffers = r"\.attention\.(masked_)?bias$|\.inv_freq$"
    context = config.size("max_position_embeddings", 2048)
    return Network(
        decoder=decoder, head=head, context=context, prefixes=("gpt_neox.", ""), unused=buffers
    )
