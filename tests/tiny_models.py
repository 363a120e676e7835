"""Small random Hugging Face models, with weights large enough to have opinions."""

import copy

import torch
import transformers as tf

V = 83
_IDS = {"vocab_size": V, "bos_token_id": 2, "eos_token_id": 1, "pad_token_id": 0}
_LLAMA = _IDS | {"hidden_size": 64, "intermediate_size": 48, "num_hidden_layers": 2}
_LLAMA |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 64}
_GPT2 = _IDS | {"n_embd": 32, "n_head": 2, "n_layer": 2, "n_positions": 64}
_T5 = _IDS | {"d_model": 32, "d_kv": 16, "d_ff": 48, "num_heads": 3, "num_layers": 3}
_T5 |= {"num_decoder_layers": 2, "decoder_start_token_id": 0}
_T5 |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 6}
_BART = _IDS | {"d_model": 32, "decoder_start_token_id": 2, "max_position_embeddings": 64}
for _side in ("encoder", "decoder"):
    _BART |= {f"{_side}_layers": 2, f"{_side}_attention_heads": 2, f"{_side}_ffn_dim": 48}
_YARN = {"rope_type": "yarn", "factor": 2.0, "rope_theta": 100.0}
_LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_LLAMA3 |= {"original_max_position_embeddings": 32, "rope_theta": 100.0}
_LONGROPE = {"rope_type": "longrope", "short_factor": [1, 1.5, 2, 3], "long_factor": [2, 4, 6, 9]}
_QWEN = _LLAMA | {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}
_GEMMA = _LLAMA | {"head_dim": 32, "sliding_window": 4, "query_pre_attn_scalar": 24}
_GEMMA3 = _GEMMA | {"sliding_window_pattern": 2}
_GEMMA3 |= {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "rope_local_base_freq": 50.0}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "image_size": 8}
_VISION |= {"num_attention_heads": 1, "patch_size": 4}
_NEOX = _IDS | {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
_NEOX |= {"num_attention_heads": 2, "max_position_embeddings": 64}

FAST = {
    "gpt2": ("GPT2LMHeadModel", _GPT2),
    "gpt2-damped": ("GPT2LMHeadModel", _GPT2 | {"scale_attn_by_inverse_layer_idx": True}),
    "llama": ("LlamaForCausalLM", _LLAMA),
    "llama-yarn": ("LlamaForCausalLM", _LLAMA | {"rope_parameters": _YARN, "attention_bias": True}),
    "t5": ("T5ForConditionalGeneration", _T5),
    "flan": (
        "T5ForConditionalGeneration",
        _T5 | {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
    ),
    "bart": ("BartForConditionalGeneration", _BART | {"forced_eos_token_id": 1}),
    "marian": (
        "MarianMTModel",
        _BART | {"scale_embedding": True, "activation_function": "swish", "forced_eos_token_id": 1},
    ),
    "whisper": (
        "WhisperForConditionalGeneration",
        _BART | {"num_mel_bins": 4, "max_source_positions": 6, "max_target_positions": 64},
    ),
}
TORCH_ONLY = {
    "sliding": ("MinistralForCausalLM", _LLAMA | {"sliding_window": 4, "head_dim": 16}),
    "alibi": ("BloomForCausalLM", _IDS | {"hidden_size": 32, "n_layer": 2, "n_head": 2}),
    "recurrent": ("MambaForCausalLM", _IDS | {"hidden_size": 16, "num_hidden_layers": 1}),
}
MORE_FAMILIES = {
    "llama3": ("LlamaForCausalLM", _LLAMA | {"rope_parameters": _LLAMA3, "mlp_bias": True}),
    "mistral": ("MistralForCausalLM", _LLAMA | {"sliding_window": 4}),
    "qwen2": ("Qwen2ForCausalLM", _QWEN | {"tie_word_embeddings": True}),
    "qwen3": ("Qwen3ForCausalLM", _QWEN | {"head_dim": 32}),
    "gemma2": (
        "Gemma2ForCausalLM",
        _GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 5.0},
    ),
    "gemma3": ("Gemma3ForCausalLM", _GEMMA3),
    "gemma3-vision": (
        "Gemma3ForConditionalGeneration",
        {"text_config": _GEMMA3, "vision_config": _VISION, "mm_tokens_per_image": 4},
    ),
    "phi3": ("Phi3ForCausalLM", _LLAMA | {"sliding_window": 4}),
    "phi3-long": (
        "Phi3ForCausalLM",
        _LLAMA
        | {"rope_scaling": _LONGROPE, "partial_rotary_factor": 0.5}
        | {"original_max_position_embeddings": 12},
    ),
    "neox": ("GPTNeoXForCausalLM", _NEOX),
    "neox-serial": ("GPTNeoXForCausalLM", _NEOX | {"use_parallel_residual": False}),
    "mbart": ("MBartForConditionalGeneration", _BART | {"scale_embedding": True}),
    "m2m100": ("M2M100ForConditionalGeneration", _BART),
    "marian-apart": (
        "MarianMTModel",
        _BART | {"share_encoder_decoder_embeddings": False, "decoder_vocab_size": 70},
    ),
}
"""The fast engine's other families and their variants, which only its own tests go through."""
INPUTS = [[5, 9, 7], [11], list(range(3, 23)), [8, 8, 8], [40, 41, 42, 43, 44, 45]]


def tiny(name, **changes):
    kind, settings = (FAST | TORCH_ONLY | MORE_FAMILIES)[name]
    kind = getattr(tf, kind)
    torch.manual_seed(0)
    model = kind(kind.config_class(**copy.deepcopy(settings | changes))).eval()
    with torch.no_grad():
        for tensor in [*model.parameters(), getattr(model, "final_logits_bias", torch.zeros(1))]:
            tensor += 0.2 * torch.randn_like(tensor)
    return model


def true_log_probs(model, input, output):
    """The model's own answer after each prefix of `output`, with no cache."""
    if model.config.is_encoder_decoder:
        first = model.generation_config.decoder_start_token_id
        arguments = {
            model.main_input_name: torch.as_tensor(input)[None],
            "decoder_input_ids": torch.tensor([[first, *output]]),
        }
    else:
        arguments = {"input_ids": torch.tensor([[*input, *output]])}
    with torch.no_grad():
        logits = model(**arguments, use_cache=False).logits
    return logits[0, -len(output) - 1 :].log_softmax(-1).numpy()


def generate(model, input, width, max_length, **options):
    """The best output of transformers, as beamstar gives tokens."""
    options = {"length_penalty": 0.7, "early_stopping": False} | options if width > 1 else options
    ids = torch.tensor([input])
    row = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        num_beams=width,
        max_new_tokens=max_length,
        **options,
    )
    return tuple(row[0, 1 if model.config.is_encoder_decoder else len(input) :].tolist())
