"""From a name, a folder or a loaded model to a Scorer with the right engine."""

import warnings
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.features import FeatureScorer
from beamstar.neural.generation_config import warn_of_ignored
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.scorer import Engine, NeuralScorer
from beamstar.neural.settings import Settings
from beamstar.neural.text.pretrained import PretrainedTokenizer
from beamstar.neural.whisper import WhisperScorer

if TYPE_CHECKING:
    from transformers import PreTrainedModel


def load_neural(name: object, settings: Settings) -> NeuralScorer:
    """`name` is `hf:NAME`, a folder, or a loaded model, which is put in evaluation mode.

    A name is read without torch if the fast engine can run it.
    """
    if isinstance(name, str):
        if not (reason := _option_that_needs_torch(settings)):
            from beamstar.neural.fast.config import Unreadable, Unsupported
            from beamstar.neural.hub.model import read_model

            try:
                return _from_files(name, *read_model(name, settings), settings)
            except Unsupported as lack:
                problem = f"the fast engine does not implement {lack}"
                if settings.int8 and not isinstance(lack, Unreadable):
                    raise BeamstarError(f"int8 needs the fast engine, and {problem}") from None
                reason = f"{name}: {problem}, so this model"
        _check_installed(reason)
    else:
        _check_installed("a model that is not a name or a path")
    if _is_ctc(name):
        from beamstar.neural.torch.ctc import load_ctc

        return cast(NeuralScorer, load_ctc(name, settings))  # Only `transcribe` takes it.
    from beamstar.neural.torch.loading import describe, torch_model

    model, tokenizer = torch_model(name, settings)
    return make_scorer(describe(model), tokenizer, engine_for(model, settings), settings)


def _from_files(
    name: str,
    info: ModelInfo,
    tokenizer: PretrainedTokenizer | None,
    engine: Engine,
    settings: Settings,
) -> NeuralScorer:
    """Our tokenizer has only what a search needs. Users who ask for it expect transformers'."""

    def read_with_transformers() -> PretrainedTokenizer:
        from transformers import AutoTokenizer

        place, offline = name.removeprefix("hf:"), not name.startswith("hf:")
        found = AutoTokenizer.from_pretrained(
            place, local_files_only=offline, trust_remote_code=False
        )
        return cast(PretrainedTokenizer, found)

    scorer = make_scorer(info, tokenizer, engine, settings)
    if tokenizer is not None and find_spec("transformers"):
        scorer.find_tokenizer = read_with_transformers
    return scorer


def _is_ctc(name: object) -> bool:
    from beamstar.neural.hub.files import ModelFiles

    if not isinstance(name, str):
        return type(name).__name__.endswith("ForCTC")
    return "ForCTC'" in str(ModelFiles(name).json("config.json").get("architectures"))


def _option_that_needs_torch(settings: Settings) -> str | None:
    if settings.engine == "torch":
        return "the torch engine"
    if settings.device is not None and str(settings.device) != "cpu":
        return f"the device {settings.device}"
    return "returning attention" if settings.attention else None


def _check_installed(what: str) -> None:
    if missing := [package for package in ("torch", "transformers") if not find_spec(package)]:
        raise BeamstarError(
            f"{what} needs {' and '.join(missing)}: in beamstar's folder, run "
            "pip install '.[neural]' (the extra beamstar[neural])"
        )


def make_scorer(
    info: ModelInfo, tokenizer: PretrainedTokenizer | None, engine: Engine, settings: Settings
) -> NeuralScorer:
    """The Scorer for a kind of model. `tokenizer` is the model's own, if `settings` has none."""
    # What is given may be a processor, which holds a tokenizer.
    given = tokenizer if settings.tokenizer is None else settings.tokenizer
    tokenizer = cast(PretrainedTokenizer | None, getattr(given, "tokenizer", given))
    scorer: NeuralScorer
    if info.model_type == "whisper":
        scorer = WhisperScorer(info, tokenizer, engine, settings)
    elif settings.language or settings.task:
        raise BeamstarError(
            "language and task are for Whisper models; a translation model takes source_language "
            "and target_language"
        )
    elif info.main_input_name != "input_ids":
        scorer = FeatureScorer(info, tokenizer, engine, settings)
        scorer.image_processor = getattr(given, "image_processor", None)
    else:
        scorer = NeuralScorer(info, tokenizer, engine, settings)
    replaced = [] if settings.repetition_penalty is None else ["repetition_penalty"]
    warn_of_ignored(info.generation_config, [*scorer.also_honoured, *replaced])
    return scorer


def engine_for(model: "PreTrainedModel", settings: Settings) -> Engine:
    """The fast engine where it can run a loaded model, and the torch engine otherwise."""
    from beamstar.neural.torch.engine import TorchEngine

    if settings.engine == "torch":
        return TorchEngine(model, settings.attention)
    from beamstar.neural.fast.config import Unsupported
    from beamstar.neural.fast.engine import FastEngine
    from beamstar.neural.fast.families import FAMILIES

    try:
        if model.device.type != "cpu":
            raise Unsupported(f"the device {model.device}")
        if settings.attention:
            raise Unsupported("returning attention")
        return FastEngine.from_torch(model, int8=settings.int8, threads=settings.threads)
    except Unsupported as lack:
        problem = f"the fast engine does not implement {lack}"
        if settings.int8:
            raise BeamstarError(f"int8 needs the fast engine, and {problem}") from None
        expected = model.config.model_type in FAMILIES and model.device.type == "cpu"
        if settings.engine == "fast" or (expected and not settings.attention):
            warnings.warn(f"{problem}; using the torch engine", BeamstarWarning, stacklevel=2)
    return TorchEngine(model, settings.attention)
