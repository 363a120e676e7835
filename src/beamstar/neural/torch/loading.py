"""Loads a model with transformers, and describes a loaded one."""

import json
import sys
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, cast

import torch
import transformers
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.utils import cached_file

from beamstar.errors import BeamstarError
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.settings import Device, Settings
from beamstar.neural.text.pretrained import PretrainedTokenizer
from beamstar.neural.torch.wrappers import unwrap, without_wrapped_layers

_TOKENIZER_FILES = ("tokenizer*", "vocab*", "*.model")


class _ImageTextProcessor(NamedTuple):
    tokenizer: object
    image_processor: object


class _Repository(NamedTuple):
    """A folder, or a name on the Hub."""

    place: str
    offline: bool

    def file(self, name: str) -> str | None:
        """A file's path, once it is downloaded, or None if there is no such file."""
        if Path(self.place).is_absolute() and not Path(self.place).is_dir():
            return None  # It cannot be a name on the Hub either.
        return cached_file(
            self.place,
            name,
            local_files_only=self.offline,
            _raise_exceptions_for_missing_entries=False,
            _raise_exceptions_for_connection_errors=False,
        )

    def load(self, auto_class: str, **options: object) -> object:
        """Code that a repository ships is never run."""
        return getattr(transformers, auto_class).from_pretrained(
            self.place, local_files_only=self.offline, trust_remote_code=False, **options
        )

    def has_weights(self) -> bool:
        return any(map(self.file, ("model.safetensors", "model.safetensors.index.json")))

    def has_tokenizer(self) -> bool:
        folder = Path(self.place)
        return not folder.is_dir() or any(any(folder.glob(files)) for files in _TOKENIZER_FILES)


def torch_model(
    name: object, settings: Settings
) -> tuple[PreTrainedModel, PretrainedTokenizer | None]:
    """A model in evaluation mode on its device, and its tokenizer if that had to be read too."""
    device = None if settings.device is None else _checked_device(settings.device)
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


def _checked_device(device: Device) -> torch.device:
    try:
        return torch.zeros(1, device=device).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise BeamstarError(f"cannot use the device {device!r}: {_first_line(error)}") from None


def _read(name: str, settings: Settings) -> tuple[object, object]:
    """A model in float32, with any adapter that `name` is, and its tokenizer."""
    repository = _Repository(name.removeprefix("hf:"), offline=not name.startswith("hf:"))
    configs = ("config.json", "adapter_config.json")
    if repository.offline and not any((Path(name) / file).is_file() for file in configs):
        raise BeamstarError(f"{name}: not a Hugging Face model folder (it has no config.json)")
    with _reading(name):
        if (adapter := repository.file(configs[1])) and not repository.has_weights():
            return _read_adapter(repository, Path(adapter), settings)
        model = _read_weights(repository, settings)
        return model, _read_tokenizer(repository, model, settings)


def _read_weights(repository: _Repository, settings: Settings) -> PreTrainedModel:
    config = cast(PreTrainedConfig, repository.load("AutoConfig"))
    auto_class = _auto_class(config)
    # Left to find none, transformers would ask a web service to convert the model.
    if not repository.has_weights():
        raise ValueError(
            "it has no model.safetensors, and pytorch_model.bin is a pickle, which beamstar never "
            "opens. If you trust it, load it with transformers and pass the model to load_model"
        )
    loaded = repository.load(
        auto_class,
        dtype=torch.float32,
        attn_implementation="eager" if settings.attention else None,
        output_loading_info=True,
        use_safetensors=True,
    )
    model, report = cast(tuple[PreTrainedModel, dict[str, set[str]]], loaded)
    unused = ("final_logits_bias", "pooler.dense.weight", "pooler.dense.bias")
    if missing := sorted(key for key in report["missing_keys"] if not key.endswith(unused)):
        raise ValueError(f"the weights of a text generator are missing: {missing[0]}")
    return model


def _read_tokenizer(repository: _Repository, model: PreTrainedModel, settings: Settings) -> object:
    if settings.tokenizer is not None or not repository.has_tokenizer():
        return None
    tokenizer = repository.load("AutoTokenizer")
    configs = ("preprocessor_config.json", "processor_config.json")
    if model.main_input_name == "pixel_values" and any(map(repository.file, configs)):
        return _ImageTextProcessor(tokenizer, repository.load("AutoImageProcessor"))
    return tokenizer


def _read_adapter(adapter: _Repository, config: Path, settings: Settings) -> tuple[object, object]:
    """The base model that an adapter names, with the adapter on it."""
    if not find_spec("peft"):
        raise ValueError("it is a PEFT adapter, which needs: pip install peft")
    import peft

    if not adapter.file("adapter_model.safetensors"):
        raise ValueError(
            "it has no adapter_model.safetensors, and adapter_model.bin is a pickle, which "
            "beamstar never opens. If you trust it, load it with peft and pass the model"
        )
    base_name = json.loads(config.read_bytes()).get("base_model_name_or_path")
    if not base_name:
        raise ValueError(
            "adapter_config.json names no base model: load both with peft, and pass that"
        )
    base = _Repository(base_name, adapter.offline)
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
    if config.model_type == "vision-encoder-decoder":
        return "AutoModelForImageTextToText"
    if config.model_type in ("whisper", "speech_to_text", "moonshine"):
        return "AutoModelForSpeechSeq2Seq"
    if config.is_encoder_decoder:
        return "AutoModelForSeq2SeqLM"
    if any(name.endswith("ForMaskedLM") for name in config.architectures or ()):
        raise ValueError("it fills in masks, and does not predict the next token")
    return "AutoModelForCausalLM"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
