"""From a name, a folder or a loaded model to a Scorer with the right engine."""

import sys
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.scorer import Engine, NeuralScorer
from beamstar.neural.settings import Settings
from beamstar.neural.torch.engine import TorchEngine
from beamstar.neural.whisper import WhisperScorer

_TOKENIZER_FILES = ("tokenizer*", "vocab*", "*.model")


def load_neural(name: Any, settings: Settings) -> NeuralScorer:
    """`name` is `hf:NAME`, a folder, or a loaded model, which is put in evaluation mode."""
    device = _device(settings.device)
    model, tokenizer = _read(name, settings) if isinstance(name, str) else (name, None)
    if not isinstance(model, transformers.PreTrainedModel) or not model.can_generate():
        raise BeamstarError(
            f"{type(model).__name__} is not a Hugging Face model that generates text: "
            "use a causal, an encoder-decoder or a Whisper model with its language-model head"
        )
    model = model.eval() if device is None else model.eval().to(device)
    if settings.tokenizer is not None:
        tokenizer = getattr(settings.tokenizer, "tokenizer", settings.tokenizer)  # of a processor
    if model.config.model_type == "whisper":
        return WhisperScorer(model, tokenizer, _engine(model, settings), settings)
    if model.main_input_name != "input_ids":
        raise BeamstarError(f"{type(model).__name__} reads {model.main_input_name}, not text")
    if settings.language or settings.task:
        raise BeamstarError("language and task are for Whisper models")
    return NeuralScorer(model, tokenizer, _engine(model, settings))


def _engine(model: Any, settings: Settings) -> Engine:
    if settings.engine == "torch":
        return TorchEngine(model, settings.attention)
    from beamstar.neural.fast.engine import FastEngine
    from beamstar.neural.fast.families import FAMILIES
    from beamstar.neural.fast.reader import Unsupported

    try:
        if model.device.type != "cpu":
            raise Unsupported(f"the device {model.device}")
        if settings.attention:
            raise Unsupported("returning attention")
        return FastEngine(model, settings.int8, settings.threads or torch.get_num_threads())
    except Unsupported as lack:
        problem = f"the fast engine does not implement {lack}"
        if settings.int8:
            raise BeamstarError(f"int8 needs the fast engine, and {problem}") from None
        expected = type(model).__name__ in FAMILIES and model.device.type == "cpu"
        if settings.engine == "fast" or (expected and not settings.attention):
            warnings.warn(f"{problem}; using the torch engine", BeamstarWarning, stacklevel=2)
    return TorchEngine(model, settings.attention)


def _device(name: str | None) -> torch.device | None:
    if name is None:
        return None
    try:
        return torch.zeros(1, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        raise BeamstarError(f"cannot use the device {name!r}: {_first_line(error)}") from None


def _read(name: str, settings: Settings) -> tuple[Any, Any]:
    """A model in float32, and its tokenizer. Code that a repository ships is never run."""
    local = not name.startswith("hf:")
    place = name.removeprefix("hf:")
    if local and not (Path(place) / "config.json").is_file():
        raise BeamstarError(f"{name}: not a Hugging Face model folder (it has no config.json)")
    source: dict[str, Any] = {"local_files_only": local, "trust_remote_code": False}
    bars = transformers.logging.is_progress_bar_enabled()
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(place, **source)
        model, report = _auto_class(config).from_pretrained(
            place,
            dtype=torch.float32,
            attn_implementation="eager" if settings.attention else None,
            output_loading_info=True,
            use_safetensors=True,  # The older format is a pickle.
            **source,
        )
        has_words = not local or any(any(Path(place).glob(files)) for files in _TOKENIZER_FILES)
        wanted = has_words and settings.tokenizer is None
        tokenizer = transformers.AutoTokenizer.from_pretrained(place, **source) if wanted else None
    except Exception as error:  # Each library under transformers has its own kinds.
        raise BeamstarError(f"{name}: cannot load the model: {_first_line(error)}") from error
    finally:
        if bars:
            transformers.logging.enable_progress_bar()
    if missing := sorted(set(report["missing_keys"]) - {"final_logits_bias"}):
        raise BeamstarError(f"{name}: the weights of a text generator are missing: {missing[0]}")
    return model, tokenizer


def _auto_class(config: Any) -> Any:
    if config.model_type == "whisper":
        return transformers.AutoModelForSpeechSeq2Seq
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    if any(name.endswith("ForMaskedLM") for name in config.architectures or ()):
        raise ValueError("it fills in masks, and does not predict the next token")
    return transformers.AutoModelForCausalLM


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300] or type(error).__name__
