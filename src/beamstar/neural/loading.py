"""From a name, a folder or a loaded model to a Scorer with the right engine."""

import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple, cast

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.neural.features import FeatureScorer
from beamstar.neural.generation_config import warn_of_ignored
from beamstar.neural.model_info import ModelInfo
from beamstar.neural.names import locate
from beamstar.neural.scorer import Engine, NeuralScorer
from beamstar.neural.settings import Settings
from beamstar.neural.text.pretrained import PretrainedTokenizer

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from beamstar.neural.hub.files import ModelFiles


class LoadedModel(NamedTuple):
    """What a Scorer is made from."""

    info: ModelInfo
    tokenizer: PretrainedTokenizer | None
    engine: Engine
    find_tokenizer: Callable[[], PretrainedTokenizer] | None = None
    """Reads transformers' tokenizer, for users who ask for it. Ours has only what searches need."""


def load_without_torch(files: "ModelFiles | None", settings: Settings) -> LoadedModel | None:
    """`hf:NAME` or a folder, on the fast engine. None if it needs torch and that is installed."""
    if files is None:
        reason = "a model that is not a name or a path"
    elif not (reason := _option_that_needs_torch(settings)):
        from beamstar.neural.fast.config import Unreadable, Unsupported
        from beamstar.neural.hub.model import read_model

        name = files.name
        try:
            info, tokenizer, engine = read_model(files, settings)
        except Unsupported as lack:
            problem = f"the fast engine does not implement {lack}"
            if settings.int8 and not isinstance(lack, Unreadable):
                raise BeamstarError(f"int8 needs the fast engine, and {problem}") from None
            reason = f"{name}: {problem}, so this model"
        else:
            if tokenizer is None or not find_spec("transformers"):
                return LoadedModel(info, tokenizer, engine)
            return LoadedModel(info, tokenizer, engine, partial(_auto_tokenizer, name))
    _check_installed(reason)
    return None


def load_with_torch(name: object, settings: Settings) -> LoadedModel:
    """`name` is `hf:NAME`, a folder, or a loaded model, which is put in evaluation mode."""
    from beamstar.neural.torch.loading import describe, torch_model

    model, tokenizer = torch_model(name, settings)
    return LoadedModel(describe(model), tokenizer, engine_for(model, settings))


def _auto_tokenizer(name: str) -> PretrainedTokenizer:
    from transformers import AutoTokenizer

    place, subfolder, revision = locate(name)
    found = AutoTokenizer.from_pretrained(
        place,
        subfolder=subfolder,
        revision=revision or "main",
        local_files_only=not name.startswith("hf:"),
        trust_remote_code=False,
    )
    return cast(PretrainedTokenizer, found)


def _option_that_needs_torch(settings: Settings) -> str:
    if settings.engine == "torch":
        return "the torch engine"
    if settings.device is not None and str(settings.device) != "cpu":
        return f"the device {settings.device}"
    return "returning attention" if settings.attention else ""


def _check_installed(what: str) -> None:
    if missing := [package for package in ("torch", "transformers") if not find_spec(package)]:
        raise BeamstarError(
            f"{what} needs {' and '.join(missing)}: in beamstar's folder, run "
            "pip install '.[neural]' (the extra beamstar[neural])"
        )


def make_scorer(
    loaded: LoadedModel, settings: Settings, kind: type[NeuralScorer] | None = None
) -> NeuralScorer:
    """A Scorer of the class `kind`, or else of the class for the model's inputs."""
    info = loaded.info
    # What is given may be a processor, which holds a tokenizer.
    given = loaded.tokenizer if settings.tokenizer is None else settings.tokenizer
    tokenizer = cast(PretrainedTokenizer | None, getattr(given, "tokenizer", given))
    kind = kind or (NeuralScorer if info.main_input_name == "input_ids" else FeatureScorer)
    scorer = kind(info, tokenizer, loaded.engine, settings)
    if isinstance(scorer, FeatureScorer):
        scorer.image_processor = getattr(given, "image_processor", None)
    if loaded.find_tokenizer:
        scorer.find_tokenizer = loaded.find_tokenizer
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
        return FastEngine.from_torch(
            model,
            int8=settings.int8,
            threads=settings.threads,
            prompt_cache_mb=settings.prompt_cache_mb,
        )
    except Unsupported as lack:
        problem = f"the fast engine does not implement {lack}"
        if settings.int8:
            raise BeamstarError(f"int8 needs the fast engine, and {problem}") from None
        expected = model.config.model_type in FAMILIES and model.device.type == "cpu"
        if settings.engine == "fast" or (expected and not settings.attention):
            warnings.warn(f"{problem}; using the torch engine", BeamstarWarning, stacklevel=2)
    return TorchEngine(model, settings.attention)
