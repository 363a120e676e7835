"""Loading a Hugging Face model: `neural` reads it, and a speech model gets a Scorer from here."""

from beamstar.errors import BeamstarError
from beamstar.neural.hub.files import ModelFiles
from beamstar.neural.loading import load_with_torch, load_without_torch, make_scorer
from beamstar.neural.settings import Settings
from beamstar.search.scorer import Scorer
from beamstar.speech.whisper.scorer import WhisperScorer

_PARAKEETS = ("parakeet_ctc", "parakeet_rnnt", "parakeet_tdt")


def load_pretrained(name: object, settings: Settings) -> Scorer:
    """`name` is `hf:NAME`, a folder, or a loaded model."""
    files = ModelFiles(name) if isinstance(name, str) else None
    config = files.json("config.json") if files else {"architectures": [type(name).__name__]}
    is_ctc = "ForCTC'" in str(config.get("architectures"))
    if files and config.get("model_type") in _PARAKEETS:
        if parakeet := _parakeet(files, settings, is_ctc):
            return parakeet
    elif type(name).__name__ in ("ParakeetForRNNT", "ParakeetForTDT"):
        raise BeamstarError(
            "a transducer is read from its files: give hf:NAME, or save the model and its "
            "processor with save_pretrained(FOLDER), and give the folder"
        )
    loaded = load_without_torch(files, settings)
    if loaded is None:
        if is_ctc:
            from beamstar.speech.ctc.model import load_ctc

            return load_ctc(name, settings)
        loaded = load_with_torch(name, settings)
    if loaded.info.model_type == "whisper":
        return make_scorer(loaded, settings, WhisperScorer)
    if settings.language or settings.task:
        raise BeamstarError(
            "language and task are for Whisper models; a translation model takes source_language "
            "and target_language"
        )
    return make_scorer(loaded, settings)


def not_for_parakeet(settings: Settings) -> list[str]:
    """The options that Parakeet cannot follow on the fast engine."""
    followed = {"int8", "bfloat16", "threads"}
    followed |= {"engine"} if settings.engine == "fast" else set()
    followed |= {"device"} if str(settings.device) == "cpu" else set()
    return [name for name in settings.changed() if name not in followed]


def _parakeet(files: ModelFiles, settings: Settings, is_ctc: bool) -> Scorer | None:
    """None for a CTC model that has to run on torch. A transducer has no other engine."""
    from beamstar.neural.fast.config import Unsupported
    from beamstar.speech.transducer.loading import load_parakeet

    if options := not_for_parakeet(settings):
        problem = f"{', '.join(options)}: not for Parakeet on the fast engine"
    else:
        try:
            return load_parakeet(files, settings)
        except Unsupported as lack:
            problem = f"{files.name}: the fast engine does not implement {lack}"
    if is_ctc and not settings.int8:
        return None
    raise BeamstarError(problem)
