"""Each family of models, described in the parts of `layers.py`. Add one with a file and a line."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from beamstar._support.jit import JIT_IS_OFF
from beamstar.neural.fast.config import Config, Unsupported
from beamstar.neural.fast.families.bart import bart
from beamstar.neural.fast.families.gemma import gemma2, gemma3, gemma3_with_vision
from beamstar.neural.fast.families.gpt2 import gpt2
from beamstar.neural.fast.families.gpt_neox import gpt_neox
from beamstar.neural.fast.families.llama import llama
from beamstar.neural.fast.families.m2m_100 import m2m_100
from beamstar.neural.fast.families.marian import marian
from beamstar.neural.fast.families.mbart import mbart
from beamstar.neural.fast.families.mistral import mistral
from beamstar.neural.fast.families.phi3 import phi3
from beamstar.neural.fast.families.qwen import qwen2, qwen3
from beamstar.neural.fast.families.t5 import t5
from beamstar.neural.fast.families.whisper import whisper
from beamstar.neural.fast.layers import Network


class Family(NamedTuple):
    architecture: str
    """The class in transformers that computes the same."""
    describe: Callable[[Config], Network]


FAMILIES = {
    "bart": Family("BartForConditionalGeneration", bart),
    "gemma2": Family("Gemma2ForCausalLM", gemma2),
    "gemma3": Family("Gemma3ForConditionalGeneration", gemma3_with_vision),
    "gemma3_text": Family("Gemma3ForCausalLM", gemma3),
    "gpt2": Family("GPT2LMHeadModel", gpt2),
    "gpt_neox": Family("GPTNeoXForCausalLM", gpt_neox),
    "llama": Family("LlamaForCausalLM", llama),
    "m2m_100": Family("M2M100ForConditionalGeneration", m2m_100),
    "marian": Family("MarianMTModel", marian),
    "mbart": Family("MBartForConditionalGeneration", mbart),
    "mistral": Family("MistralForCausalLM", mistral),
    "phi3": Family("Phi3ForCausalLM", phi3),
    "qwen2": Family("Qwen2ForCausalLM", qwen2),
    "qwen3": Family("Qwen3ForCausalLM", qwen3),
    "t5": Family("T5ForConditionalGeneration", t5),
    "whisper": Family("WhisperForConditionalGeneration", whisper),
}
"""By the config's `model_type`."""


def describe(values: Mapping[str, object]) -> Network:
    """The network that a `config.json` means. Raises `Unsupported` rather than guess."""
    if JIT_IS_OFF:  # The kernels are LLVM code over raw pointers.
        raise Unsupported("running under NUMBA_DISABLE_JIT")
    config = Config(values)
    if (model_type := config.get("model_type", "")) not in FAMILIES:
        classes = config.get("architectures", list[str]())
        raise Unsupported(classes[0] if classes else f"the model type {model_type!r}")
    config.expect(is_causal=True, add_cross_attention=False, cross_attention_hidden_size=None)
    config.expect(pruned_heads={}, tie_encoder_decoder=False, quantization_config=None)
    try:
        network = FAMILIES[model_type].describe(config)
    except (ArithmeticError, TypeError, ValueError) as error:  # from values that no model has
        raise Unsupported(f"the values in this config ({error})") from None
    config.expect(is_encoder_decoder=network.encoder is not None)
    if unknown := config.unknown_keys():
        raise Unsupported(f"the config key {unknown[0]!r} (delete it if it has no effect)")
    return network
