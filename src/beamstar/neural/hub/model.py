"""From a model's files to all that a Scorer needs: what the model is, its tokenizer, its engine."""

import warnings
from collections.abc import Mapping
from typing import cast

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.fast.config import GENERATION_KEYS, Unreadable
from beamstar.neural.fast.engine import FastEngine
from beamstar.neural.fast.families import describe
from beamstar.neural.fast.layers import Network, Weight
from beamstar.neural.fast.weights.memory import check_fits, too_large
from beamstar.neural.fast.weights.store import Mismatch, Weights
from beamstar.neural.hub.backend_tokenizer import RECIPES, read_backend
from beamstar.neural.hub.byte_tokenizer import ByteTokenizer
from beamstar.neural.hub.checkpoint import Checkpoint, warn_of_left_over
from beamstar.neural.hub.files import ModelFiles
from beamstar.neural.hub.sentencepiece_tokenizer import READERS
from beamstar.neural.hub.tokenizer import TokenizerSettings
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.settings import Settings
from beamstar.neural.text.pretrained import PretrainedTokenizer

_USUAL_TOKENIZER = {
    **dict.fromkeys(["gemma2", "gemma3", "gemma3_text"], "Gemma"),
    **{"bart": "Bart", "gpt2": "GPT2", "gpt_neox": "GPTNeoX", "m2m_100": "M2M100"},
    **{"marian": "Marian", "mbart": "MBart", "qwen3": "Qwen2", "t5": "T5", "whisper": "Whisper"},
}
_ONLY_TOKENIZER = {"mistral": "PreTrained", "phi3": "PreTrained", "qwen2": "Qwen2"}
"""For these types of model, transformers does not trust the class that the files name."""
_VOCABULARIES = (
    *("tokenizer.json", "tokenizer.model", "tekken.json", "merges.txt", "vocab.txt"),
    *("spiece.model", "sentencepiece.bpe.model"),
)
_TOKENIZER_FILES = ("tokenizer_config.json", "vocab.json", *_VOCABULARIES)


def read_model(
    files: ModelFiles, settings: Settings
) -> tuple[ModelInfo, PretrainedTokenizer | None, FastEngine]:
    """A model that needs transformers raises `Unsupported`.

    Its weights are downloaded last, so that this, and the refusal of a model that is far too large,
    come first.
    """
    name = files.name
    has_config = files.find("config.json")
    if files.find("adapter_config.json"):
        raise Unreadable("adapters")
    if not has_config:
        raise files.missing("config.json")
    config = files.json("config.json")
    if not isinstance(config.get("model_type"), str):
        raise files.damaged("config.json", "names no model_type")
    network = describe(config)
    if config.get("auto_map"):
        message = f"{name}: its own code (auto_map) is never run, so it runs as a plain"
        warnings.warn(f"{message} {config['model_type']} model", BeamstarWarning, stacklevel=2)
    check_fits(name, network, None, settings.int8)
    tokenizer = read_tokenizer(files, config) if settings.tokenizer is None else None
    info = _info(files, config, network)
    try:
        weights = Weights(network, Checkpoint(files), settings.int8)
    except Mismatch as mismatch:
        raise BeamstarError(
            f"{name}: cannot load the model: its weights do not fit its config.json: {mismatch}"
        ) from None
    check_fits(name, network, weights, settings.int8)
    warn_of_left_over(name, weights.left_over)
    try:
        engine = FastEngine(network, weights, settings.threads, settings.prompt_cache_mb)
        return info, tokenizer, engine
    except MemoryError:
        raise too_large(name, network, weights, settings.int8) from None


def read_tokenizer(files: ModelFiles, config: Mapping[str, object]) -> PretrainedTokenizer | None:
    """The tokenizer that transformers' `AutoTokenizer` would be, or None if the model has none."""
    files.note_if_out_of_reach("tokenizer_config.json")
    if not any(map(files.find, _TOKENIZER_FILES)):
        return None
    try:
        settings, model_type = TokenizerSettings(files), str(config.get("model_type"))
        named = str(settings.values.get("tokenizer_class") or config.get("tokenizer_class") or "")
        kind = named.removesuffix("Fast").removesuffix("Tokenizer")
        kind = "PreTrained" if kind == "TokenizersBackend" else kind
        kind = (
            _ONLY_TOKENIZER.get(model_type)
            or kind
            or _USUAL_TOKENIZER.get(model_type, "PreTrained")
        )
        tokenizer = read_backend(files, settings, kind) if kind in RECIPES else None
        if kind == "ByT5":
            tokenizer = ByteTokenizer(settings)
        elif tokenizer is None and kind in READERS:
            tokenizer = READERS[kind](files, settings)
    except BeamstarError:
        raise
    except Exception as error:  # The settings are free-form, and the libraries raise `Exception`.
        cause = f"{type(error).__name__}: {error}"[:200]
        raise BeamstarError(f"{files.name}: cannot load the model's tokenizer ({cause})") from error
    if tokenizer is None:
        files.check_reachable("tokenizer.json")
        if kind in RECIPES and not any(map(files.find, _VOCABULARIES)):
            raise files.missing("merges.txt" if files.find("vocab.json") else "tokenizer.json")
        lack = " without tokenizer.json" if kind in RECIPES or kind in READERS else ""
        raise Unreadable(f"reading {kind}Tokenizer{lack}")
    return cast(PretrainedTokenizer, tokenizer)


def _info(files: ModelFiles, config: Mapping[str, object], network: Network) -> ModelInfo:
    text = {**config, **cast(Mapping[str, object], config.get("text_config") or {})}
    files.note_if_out_of_reach("generation_config.json")
    generation = files.json("generation_config.json")
    if not files.find("generation_config.json"):
        generation = {key: config.get(key, text[key]) for key in text.keys() & GENERATION_KEYS}
    inputs = (network.encoder or network.decoder).embedding
    return ModelInfo(
        config=config,
        generation_config=generation,
        vocab_size=network.head.outputs,
        input_vocab_size=inputs.shape[0] if isinstance(inputs, Weight) else network.head.outputs,
        context=network.context,
        is_encoder_decoder=network.encoder is not None,
        main_input_name="input_ids" if isinstance(inputs, Weight) else "input_features",
    )
