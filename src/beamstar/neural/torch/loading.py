"""Loads a model with transformers, and describes a loaded one."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import torch
import transformers
from transformers import PreTrainedConfig, PreTrainedModel

from beamstar.errors import BeamstarError
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.settings import Device, Settings
from beamstar.neural.text.pretrained import PretrainedTokenizer

_TOKENIZER_FILES = ("tokenizer*", "vocab*", "*.model")


def torch_model(
    name: object, settings: Settings
) -> tuple[PreTrainedModel, PretrainedTokenizer | None]:
    """A model in evaluation mode on its device, and its tokenizer if that had to be read too."""
    device = None if settings.device is None else _checked_device(settings.device)
    model, tokenizer = _read(name, settings) if isinstance(name, str) else (name, None)
    if not isinstance(model, PreTrainedModel) or not model.can_generate():
        raise BeamstarError(
            f"{type(model).__name__} is not a Hugging Face model that generates text: "
            "use a causal, an encoder-decoder or a Whisper model with its language-model head"
        )
    if model.main_input_name != "input_ids" and model.config.model_type != "whisper":
        raise BeamstarError(f"{type(model).__name__} reads {model.main_input_name}, not text")
    model.eval()
    if device is not None:
        model.to(device)
    return model, tokenizer


def describe(model: PreTrainedModel) -> ModelInfo:
    """A loaded model's sizes and settings, as they are now."""
    decoder = model.config.get_text_config(decoder=True)
    vocab_size = getattr(model.get_output_embeddings(), "out_features", None) or decoder.vocab_size
    return ModelInfo(
        config=model.config.to_dict(),
        generation_config=model.generation_config.to_dict(),
        vocab_size=vocab_size,
        input_vocab_size=getattr(model.get_input_embeddings(), "num_embeddings", vocab_size),
        context=getattr(decoder, "max_target_positions", None)
        or getattr(decoder, "max_position_embeddings", None),
        is_encoder_decoder=model.config.is_encoder_decoder,
    )


def _checked_device(device: Device) -> torch.device:
    try:
        return torch.zeros(1, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise BeamstarError(f"cannot use the device {device!r}: {_first_line(error)}") from None


def _read(name: str, settings: Settings) -> tuple[PreTrainedModel, PretrainedTokenizer | None]:
    """A model in float32, and its tokenizer. Code that a repository ships is never run."""
    local = not name.startswith("hf:")
    place = name.removeprefix("hf:")
    if local and not (Path(place) / "config.json").is_file():
        raise BeamstarError(f"{name}: not a Hugging Face model folder (it has no config.json)")
    source = {"local_files_only": local, "trust_remote_code": False}
    has_tokenizer = not local or any(any(Path(place).glob(files)) for files in _TOKENIZER_FILES)
    with _reading(name):
        config = transformers.AutoConfig.from_pretrained(place, **source)
        model, report = getattr(transformers, _auto_class(config)).from_pretrained(
            place,
            dtype=torch.float32,
            attn_implementation="eager" if settings.attention else None,
            output_loading_info=True,
            use_safetensors=True,  # The older format is a pickle.
            **source,
        )
        tokenizer = None
        if has_tokenizer and settings.tokenizer is None:
            tokenizer = transformers.AutoTokenizer.from_pretrained(place, **source)
    if missing := sorted(set(report["missing_keys"]) - {"final_logits_bias"}):
        raise BeamstarError(f"{name}: the weights of a text generator are missing: {missing[0]}")
    return model, cast(PretrainedTokenizer | None, tokenizer)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Turns any failure into one message, and keeps progress bars out of logs."""
    had_bars = transformers.logging.is_progress_bar_enabled()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # Each library under transformers has its own kinds.
        raise BeamstarError(f"{name}: cannot load the model: {_first_line(error)}") from error
    finally:
        if had_bars:
            transformers.logging.enable_progress_bar()


def _auto_class(config: PreTrainedConfig) -> str:
    if config.model_type == "whisper":
        return "AutoModelForSpeechSeq2Seq"
    if config.is_encoder_decoder:
        return "AutoModelForSeq2SeqLM"
    if any(name.endswith("ForMaskedLM") for name in config.architectures or ()):
        raise ValueError("it fills in masks, and does not predict the next token")
    return "AutoModelForCausalLM"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
