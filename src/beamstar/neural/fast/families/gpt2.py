"""GPT-2: learned positions, LayerNorm, and matrices that are stored transposed."""

import numpy as np

from beamstar.neural.fast.config import Config
from beamstar.neural.fast.layers import (
    Attention,
    Block,
    FeedForward,
    Linear,
    Network,
    Stack,
    Weight,
    layer_norm,
    output_layer,
)


def gpt2(config: Config) -> Network:
    width, n_heads = config.size("n_embd"), config.size("n_head")
    inner, epsilon = config.size("n_inner", 4 * width), config.get("layer_norm_epsilon", 1e-5)
    scale = (width // n_heads) ** -0.5 if config.get("scale_attn_weights", True) else 1.0
    by_depth = config.get("scale_attn_by_inverse_layer_idx", False)
    config.expect(n_special=0, predict_special_tokens=True)
    config.ignore("n_ctx", "reorder_and_upcast_attn", "summary_type", "summary_use_proj")
    config.ignore("summary_activation", "summary_proj_to_labels")

    def block(layer: int) -> Block:
        attention = Attention(
            norm=layer_norm(f"h.{layer}.ln_1", width, epsilon),
            projection=_conv1d(f"h.{layer}.attn.c_attn", width, 3 * width),
            out=_conv1d(f"h.{layer}.attn.c_proj", width, width),
            n_heads=n_heads,
            n_kv_heads=n_heads,
            head_dim=config.share("n_embd", "n_head"),
            scale=scale / (layer + 1) if by_depth else scale,
        )
        feed_forward = FeedForward(
            norm=layer_norm(f"h.{layer}.ln_2", width, epsilon),
            up=_conv1d(f"h.{layer}.mlp.c_fc", width, inner),
            activation=config.get("activation_function", "gelu_new"),
            down=_conv1d(f"h.{layer}.mlp.c_proj", inner, width),
        )
        return Block(attention, feed_forward)

    context = config.size("n_positions", 1024)
    embedding = Weight("wte.weight", (config.size("vocab_size"), width))
    decoder = Stack(
        width=width,
        embedding=embedding,
        positions=Weight("wpe.weight", (context, width)),
        blocks=tuple(map(block, range(config.size("n_layer")))),
        last_norm=layer_norm("ln_f", width, epsilon),
    )
    head = output_layer(embedding, config.get("tie_word_embeddings", True))
    masks = r"\.attn\.(masked_)?bias$"
    return Network(
        decoder=decoder, head=head, context=context, prefixes=("transformer.", ""), unused=masks
    )


def _conv1d(name: str, inputs: int, outputs: int) -> Linear:
    weight = Weight(f"{name}.weight", (inputs, outputs), view=np.transpose)
    return Linear(inputs, outputs, (weight,), (Weight(f"{name}.bias", (outputs,)),))
