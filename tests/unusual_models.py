"""Tiny models of the architectures, and in the wrappers, that need care."""

import pytest
import torch
import transformers as tf
from tiny_models import V

_IDS = {"vocab_size": V, "bos_token_id": 2, "eos_token_id": 1, "pad_token_id": 0}
_DECODER = _IDS | {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
_DECODER |= {"num_attention_heads": 2, "num_key_value_heads": 2, "max_position_embeddings": 64}
_SEQ2SEQ = _IDS | {"d_model": 16, "decoder_start_token_id": 2}
_SIDES = {
    f"{side}_{name}": 2
    for side in ("encoder", "decoder")
    for name in ("layers", "attention_heads", "ffn_dim", "sparse_step")
}
_LONGROPE = {"rope_type": "longrope", "rope_theta": 100.0, "original_max_position_embeddings": 8}
_LONGROPE |= {"short_factor": [1.0] * 8, "long_factor": [5.0] * 8}
_VIT = {"model_type": "vit", "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
_VIT |= {"intermediate_size": 16, "image_size": 8, "patch_size": 4}
_TROCR = _IDS | {"model_type": "trocr", "d_model": 32, "decoder_layers": 2, "decoder_ffn_dim": 16}
_TROCR |= {"decoder_attention_heads": 2, "is_decoder": True, "add_cross_attention": True}

UNUSUAL = {
    "longrope": (
        "Phi3ForCausalLM",
        _DECODER | {"rope_parameters": _LONGROPE, "original_max_position_embeddings": 8},
    ),
    "llama4": (
        "Llama4ForCausalLM",
        _DECODER
        | {"head_dim": 16, "intermediate_size_mlp": 32, "num_local_experts": 2, "floor_scale": 12}
        | {"no_rope_layers": [1, 0], "attention_chunk_size": 12, "attn_scale": 2.0},
    ),
    "switch": (
        "SwitchTransformersForConditionalGeneration",
        _SEQ2SEQ
        | {"d_kv": 8, "d_ff": 16, "num_layers": 2, "num_decoder_layers": 2, "num_heads": 2}
        | {"num_experts": 2, "num_sparse_encoder_layers": 1, "num_sparse_decoder_layers": 1},
    ),
    "nllb-moe": ("NllbMoeForConditionalGeneration", _SEQ2SEQ | _SIDES | {"num_experts": 3}),
    "xlnet": ("XLNetLMHeadModel", _IDS | {"d_model": 16, "n_layer": 2, "n_head": 2, "d_inner": 16}),
    "cpm-ant": (
        "CpmAntForCausalLM",
        _IDS
        | {"hidden_size": 16, "num_attention_heads": 2, "dim_head": 8, "dim_ff": 16}
        | {"num_hidden_layers": 2, "prompt_length": 2, "prompt_types": 4},
    ),
    "trocr": (
        "VisionEncoderDecoderModel",
        {"encoder": _VIT, "decoder": _TROCR, "decoder_start_token_id": 2, "pad_token_id": 0},
    ),
}


def unusual(name):
    kind, settings = UNUSUAL[name]
    kind = getattr(tf, kind)
    torch.manual_seed(0)
    config = kind.config_class(
        **{k: v.copy() if isinstance(v, dict) else v for k, v in settings.items()}
    )
    return shaken(kind(config))


def with_adapter(model, **options):
    """A PEFT model whose adapter changes the output. The base model is changed in place."""
    peft = pytest.importorskip("peft")
    config = options.pop("config", None) or peft.LoraConfig(r=2, **options)
    wrapped = peft.get_peft_model(model, config)
    with torch.no_grad():
        for tensor in wrapped.parameters():
            if tensor.requires_grad:
                tensor += 0.3 * torch.randn_like(tensor)
    return wrapped.eval()


def shaken(model):
    with torch.no_grad():
        for tensor in model.parameters():
            tensor += 0.2 * torch.randn_like(tensor)
    return model.eval()
