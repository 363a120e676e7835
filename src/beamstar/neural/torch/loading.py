"""Loads a model with transformers, and describes a loaded one."""

import json
from collections.abc import Sized
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, cast

from transformers import PreTrainedConfig, PreTrainedModel

from beamstar.errors import BeamstarError
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.settings import Settings
from beamstar.neural.text.pretrained import PretrainedTokenizer
from beamstar.neural.torch.repository import Repository, checked_device, reading
from beamstar.neural.torch.wrappers import unwrap, without_wrapped_layers


class _ImageTextProcessor(NamedTuple):
    tokenizer: object
    image_processor: object


def torch_model(
    name: object, settings: Settings
) -> tuple[PreTrainedModel, PretrainedTokenizer | None]:
    """A model in evaluation mode on its device, and its tokenizer if that had to be read too."""
    device = None if settings.device is None else checked_device(settings.device)
    given, tokenizer = _read(name, settings) if isinstance(name, str) else (name, None)
    model = unwrap(given)
    if not isinstance(model, PreTrainedModel) or not model.can_generate():
        raise BeamstarError(
            f"{type(model).__name__} is not a Hugging Face model that generates text: "
            "use a causal or an encoder-decoder model with its language-model head"
        )
    if model.main_input_name != "input_ids" and not model.config.is_encoder_decoder:
        raise BeamstarError(
            f"cannot search with {type(model).__name__}, which reads {model.main_input_name} and "
            "is no encoder-decoder model: call beamstar.generate(model, ...), which hands it to "
            "transformers"
        )
    model.eval()
    if device is not None:
        model.to(device)
    if settings.engine != "torch" and model.device.type == "cpu":
        model = without_wrapped_layers(model)
    return model, cast(PretrainedTokenizer | None, tokenizer)


def describe(model: PreTrainedModel) -> ModelInfo:
    """A loaded model's sizes and settings, as they are now."""
    decoder = model.config.get_text_config(decoder=True)
    vocab_size = getattr(model.get_output_embeddings(), "out_features", None) or decoder.vocab_size
    reads_text = model.main_input_name == "input_ids"
    embeddings = model.get_input_embeddings() if reads_text else None
    context = getattr(decoder, "max_target_positions", None) or getattr(
        decoder, "max_position_embeddings", None
    )
    return ModelInfo(
        config=model.config.to_dict(),
        generation_config=model.generation_config.to_dict(),
        vocab_size=vocab_size,
        input_vocab_size=getattr(embeddings, "num_embeddings", vocab_size),
        context=context if context and context > 0 else None,  # XLNet says -1 for no limit.
        is_encoder_decoder=model.config.is_encoder_decoder,
        main_input_name=model.main_input_name,
    )


def _read(name: str, settings: Settings) -> tuple[object, object]:
    """A model in float32, with any adapter that `name` is, and its tokenizer."""
    repository = Repository.named(name)
    configs = ("config.json", "adapter_config.json")
    if repository.offline and not any((Path(name) / file).is_file() for file in configs):
        raise BeamstarError(f"{name}: not a Hugging Face model folder (it has no config.json)")
    with reading(name):
        if (adapter := repository.file(configs[1])) and not repository.has_weights():
            return _read_adapter(repository, Path(adapter), settings)
        model = _read_weights(repository, settings)
        return model, _read_tokenizer(repository, model, settings)


def _read_weights(repository: Repository, settings: Settings) -> PreTrainedModel:
    config = cast(PreTrainedConfig, repository.load("AutoConfig"))
    attention = "eager" if settings.attention else None
    return repository.load_weights(_auto_class(config), attn_implementation=attention)


def _read_tokenizer(repository: Repository, model: PreTrainedModel, settings: Settings) -> object:
    if settings.tokenizer is not None or not repository.has_tokenizer():
        return None
    tokenizer = repository.load("AutoTokenizer")
    configs = ("preprocessor_config.json", "processor_config.json")
    if model.main_input_name == "pixel_values" and any(map(repository.file, configs)):
        return _ImageTextProcessor(tokenizer, repository.load("AutoImageProcessor"))
    return tokenizer


def _read_adapter(adapter: Repository, config: Path, settings: Settings) -> tuple[object, object]:
    """The base model that an adapter names, with the adapter on it."""
    if not find_spec("peft"):
        raise ValueError("it is a PEFT adapter, which needs: pip install peft")
    import peft

    if not adapter.file("adapter_model.safetensors"):
        raise ValueError(
            "it has no adapter_model.safetensors, and adapter_model.bin is a pickle, which "
            "beamstar never opens. If you trust it, load it with peft and pass the model"
        )
    described = json.loads(config.read_bytes())
    base_name = described.get("base_model_name_or_path")
    if not base_name:
        raise ValueError(
            "adapter_config.json names no base model: load both with peft, and pass that"
        )
    base = Repository(base_name, adapter.offline, revision=described.get("revision"))
    if not base.file("config.json"):
        raise ValueError(
            f"its base model, {base_name}, is neither a folder nor downloaded. A folder never uses "
            f'the network: for a model on the Hub, run load_model("hf:{base_name}") once'
        )
    model = _read_weights(base, settings)
    has_own = any(map(adapter.file, ("tokenizer_config.json", "tokenizer.json")))
    tokenizer = _read_tokenizer(adapter if has_own else base, model, settings)
    if isinstance(tokenizer, Sized) and len(tokenizer) > describe(model).input_vocab_size:
        model.resize_token_embeddings(len(tokenizer), mean_resizing=False)  # The adapter has them.
    return peft.PeftModel.from_pretrained(model, config.parent), tokenizer


def _auto_class(config: PreTrainedConfig) -> str:
    if config.model_type == "vision-encoder-decoder":
        return "AutoModelForImageTextToText"
    if config.model_type in ("whisper", "speech_to_text", "moonshine"):
        return "AutoModelForSpeechSeq2Seq"
    if config.is_encoder_decoder:
        return "AutoModelForSeq2SeqLM"
    if any(name.endswith("ForMaskedLM") for name in config.architectures or ()):
        raise ValueError("it fills in masks, and does not predict the next token")
    return "AutoModelForCausalLM"
