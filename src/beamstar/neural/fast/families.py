"""Each family of models, described in the parts that they all share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from beamstar.neural.fast.layers import Attention, Block, Network, Stack
from beamstar.neural.fast.reader import Reader, Unsupported, array


def _gpt2(model: Any, read: Reader) -> Network:
    config, body = model.config, model.transformer
    if config.add_cross_attention:
        raise Unsupported("add_cross_attention")
    size = config.n_embd // config.n_head
    scale = size**-0.5 if config.scale_attn_weights else 1.0
    blocks = []
    for depth, layer in enumerate(body.h, 1):
        damped = scale / depth if config.scale_attn_by_inverse_layer_idx else scale
        own = read.attention(layer.ln_1, [layer.attn.c_attn], layer.attn.c_proj, size, damped)
        dense = [layer.mlp.c_fc, layer.mlp.c_proj]
        blocks.append(Block(own, read.feed_forward(layer.ln_2, dense, config.activation_function)))
    decoder = Stack(
        embeddings=array(body.wte.weight),
        positions=array(body.wpe.weight),
        blocks=blocks,
        last_norm=read.norm(body.ln_f),
    )
    return Network(decoder, read.linear(model.lm_head))


def _llama(model: Any, read: Reader) -> Network:
    body, rotary = model.model, model.model.rotary_emb
    if rotary.rope_type not in (
        "default",
        "linear",
        "llama3",
        "yarn",
    ):  # The rest vary with length.
        raise Unsupported(f"rope_type {rotary.rope_type!r}")
    if 2 * len(rotary.inv_freq) != body.layers[0].self_attn.head_dim:
        raise Unsupported("partial_rotary_factor")
    blocks = []
    for layer in body.layers:
        a, mlp = layer.self_attn, layer.mlp
        inputs, dense = [a.q_proj, a.k_proj, a.v_proj], [mlp.gate_proj, mlp.up_proj, mlp.down_proj]
        own = read.attention(layer.input_layernorm, inputs, a.o_proj, a.head_dim, a.scaling)
        rest = read.feed_forward(layer.post_attention_layernorm, dense, model.config.hidden_act)
        blocks.append(Block(own, rest))
    decoder = Stack(
        embeddings=array(body.embed_tokens.weight),
        frequencies=array(rotary.inv_freq),
        rotary_scale=float(rotary.attention_scaling),
        blocks=blocks,
        last_norm=read.norm(body.norm),
    )
    return Network(decoder, read.linear(model.lm_head))


def _t5(model: Any, read: Reader) -> Network:
    config = model.config

    def attention(layer: Any, a: Any, cross: bool = False) -> Attention:
        return read.attention(layer.layer_norm, [a.q, a.k, a.v], a.o, config.d_kv, 1.0, cross)

    def block(layers: Any) -> Block:
        d = layers[-1].DenseReluDense
        dense = [d.wi_0, d.wi_1, d.wo] if config.is_gated_act else [d.wi, d.wo]
        return Block(
            attention(layers[0], layers[0].SelfAttention),
            read.feed_forward(layers[-1].layer_norm, dense, config.dense_act_fn),
            attention(layers[1], layers[1].EncDecAttention, True) if len(layers) == 3 else None,
        )

    def stack(body: Any, scale: float) -> Stack:
        # Every distance from the maximum on shares the last bucket.
        size = config.relative_attention_max_distance + 2
        square = array(body.block[0].layer[0].SelfAttention.compute_bias(size, size))[0]
        return Stack(
            embeddings=array(body.embed_tokens.weight),
            bias=np.ascontiguousarray(np.concatenate([square[:, -1], square[:, 0, 1:]], axis=1)),
            blocks=[block(each.layer) for each in body.block],
            last_norm=read.norm(body.final_layer_norm, scale),
        )

    scale = config.d_model**-0.5 if config.scale_decoder_outputs else 1.0
    return Network(stack(model.decoder, scale), read.linear(model.lm_head), stack(model.encoder, 1))


def _bart(model: Any, read: Reader) -> Network:
    """Marian is BART without the first normalisation, and with fixed positions."""
    config = model.config

    def attention(norm: Any, a: Any, cross: bool = False) -> Attention:
        inputs = [a.q_proj, a.k_proj, a.v_proj]
        return read.attention(norm, inputs, a.out_proj, a.head_dim, a.scaling, cross)

    def block(layer: Any) -> Block:
        dense, cross = [layer.fc1, layer.fc2], getattr(layer, "encoder_attn", None)
        return Block(
            attention(layer.self_attn_layer_norm, layer.self_attn),
            read.feed_forward(layer.final_layer_norm, dense, config.activation_function),
            attention(layer.encoder_attn_layer_norm, cross, True) if cross else None,
        )

    def stack(body: Any) -> Stack:
        first_norm = getattr(body, "layernorm_embedding", None)
        return Stack(
            embeddings=array(body.embed_tokens.weight),
            embedding_scale=config.d_model**0.5 if config.scale_embedding else 1.0,
            positions=array(body.embed_positions.weight)[
                getattr(body.embed_positions, "offset", 0) :
            ],
            first_norm=read.norm(first_norm) if first_norm else None,
            blocks=[block(layer) for layer in body.layers],
            norm_after=True,
        )

    head = read.linear(model.lm_head, bias=model.final_logits_bias)
    return Network(stack(model.model.decoder), head, stack(model.model.encoder))


FAMILIES: dict[str, Callable[[Any, Reader], Network]] = {
    "GPT2LMHeadModel": _gpt2,
    "LlamaForCausalLM": _llama,
    "T5ForConditionalGeneration": _t5,
    "BartForConditionalGeneration": _bart,
    "MarianMTModel": _bart,
}


def network_of(model: Any, int8: bool, threads: int) -> Network:
    """The model's forward pass in our parts. Raises `Unsupported` rather than differ from it."""
    if type(model).__name__ not in FAMILIES:
        raise Unsupported(type(model).__name__)
    if not getattr(model.config, "is_causal", True):
        raise Unsupported("is_causal=False")
    for module in model.modules():
        if not type(module).__module__.startswith(("torch.nn.", "transformers.")):
            raise Unsupported(f"modules of type {type(module).__name__}")
        hooks = [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]
        # transformers' own hooks only record outputs.
        if "forward" in vars(module) or any(
            not getattr(hook, "__module__", "").startswith("transformers.") for hook in hooks
        ):
            raise Unsupported(f"the hook on {type(module).__name__}")
    with torch.no_grad():
        return FAMILIES[type(model).__name__](model, Reader(int8, threads))
