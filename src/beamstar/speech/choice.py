"""From the model that a user named to a `Recognizer`."""

import os
from typing import TYPE_CHECKING, TypeAlias, cast

from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.neural.names import check_name, is_ngram
from beamstar.neural.settings import Settings
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.search.scorer import Scorer
from beamstar.speech.ctc_recognizer import CtcRecognizer
from beamstar.speech.default import default_recognizer
from beamstar.speech.loading import load_pretrained
from beamstar.speech.options import DEFAULT_MODEL, TranscribeOptions
from beamstar.speech.recognizer import Recognizer
from beamstar.speech.transducer.model import Transducer
from beamstar.speech.transducer.recognizer import TransducerRecognizer
from beamstar.speech.whisper.recognizer import WhisperRecognizer
from beamstar.speech.whisper.scorer import WhisperScorer

if TYPE_CHECKING:
    from beamstar.speech.ctc.model import CtcModel

SpeechModel: TypeAlias = FilePath | Scorer | None
NgramSource: TypeAlias = NgramModel | FilePath | None

_WHISPER_SIZES = {  # The short names that other tools take.
    **{
        f"{size}{en}": f"{size}{en}"
        for size in ("tiny", "base", "small", "medium")
        for en in ("", ".en")
    },
    **{name: name for name in ("large-v2", "large-v3", "large-v3-turbo")},
    **{"large": "large-v3", "large-v1": "large", "turbo": "large-v3-turbo"},
}


def recognizer_for(
    model: SpeechModel, lm: NgramSource, options: TranscribeOptions, settings: Settings
) -> Recognizer:
    """`model` is None if the user named none. `settings` are for a model that is not loaded yet."""
    ngrams = None if lm is None else load_ngram(lm)
    scorer = None if model is None else _load(model, settings)
    if lm is None and options.lm_weight and not getattr(scorer, "saved_decoder", None):
        raise BeamstarError("a weight is given for a language model, but no model")
    if model is None:
        return default_recognizer(ngrams, options, settings)
    if isinstance(scorer, WhisperScorer):
        return WhisperRecognizer(scorer, ngrams, options)
    if isinstance(scorer, Transducer):
        return TransducerRecognizer(scorer, ngrams, options)
    if hasattr(scorer, "frame_log_probs"):
        return CtcRecognizer(cast("CtcModel", scorer), ngrams, options)
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else "this model"
    raise BeamstarError(
        f"{name} is no speech model; give one such as {DEFAULT_MODEL}, "
        "as `load_model` gives it, with any n-gram model as the lm"
    )


def _load(model: FilePath | Scorer, settings: Settings) -> Scorer | None:
    """None for the name of an n-gram model."""
    if not isinstance(model, str | os.PathLike):
        return model if isinstance(model, Scorer) else load_pretrained(model, settings)
    name = os.fspath(model)
    size = _WHISPER_SIZES.get(name.removeprefix("hf:").removeprefix("whisper-"))
    if size and not os.path.exists(name):
        raise BeamstarError(f"{name}: no such folder; for Whisper, write hf:openai/whisper-{size}")
    check_name(name)
    return None if is_ngram(name) else load_pretrained(name, settings)
