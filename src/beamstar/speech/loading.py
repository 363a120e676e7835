"""Loading a Hugging Face model: `neural` reads it, and a speech model gets a Scorer from here."""

from beamstar.errors import BeamstarError
from beamstar.neural.loading import load_with_torch, load_without_torch, make_scorer
from beamstar.neural.settings import Settings
from beamstar.search.scorer import Scorer
from beamstar.speech.whisper.scorer import WhisperScorer


def load_pretrained(name: object, settings: Settings) -> Scorer:
    """`name` is `hf:NAME`, a folder, or a loaded model."""
    loaded = load_without_torch(name, settings)
    if loaded is None:
        if _is_ctc(name):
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


def _is_ctc(name: object) -> bool:
    from beamstar.neural.hub.files import ModelFiles

    if not isinstance(name, str):
        return type(name).__name__.endswith("ForCTC")
    return "ForCTC'" in str(ModelFiles(name).json("config.json").get("architectures"))
