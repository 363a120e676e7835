"""The settings of transcription."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, get_args

from beamstar._support.options import Checked, check_choice, check_number, check_whole
from beamstar.errors import BeamstarError
from beamstar.neural.settings import WhisperTask
from beamstar.steering.phrases import DEFAULT_WEIGHT, MAX_WEIGHT, BoostedPhrases, weights_of

DEFAULT_MODEL = "hf:nvidia/parakeet-tdt-0.6b-v3"
"""About half the errors of whisper-small, for less work. `default.py` fills its gaps."""

MAX_BEAM_WIDTH = 10_000


class RecognizerDefaults(NamedTuple):
    beam_width: int
    boost_weight: float
    lm_weight: float


# CTC's are pyctcdecode's. docs/measurements.md says how Whisper's weights were tuned.
WHISPER_DEFAULTS = RecognizerDefaults(5, DEFAULT_WEIGHT, 0.15)
TRANSDUCER_DEFAULTS = RecognizerDefaults(4, DEFAULT_WEIGHT, 0.15)
CTC_DEFAULTS = RecognizerDefaults(100, 10.0, 0.5)


@dataclass(frozen=True, kw_only=True)
class TranscribeOptions(Checked):
    """`transcribe` explains each. None is the default of the model's kind."""

    beam_width: int | None = None
    boost: BoostedPhrases | None = None
    boost_weight: float | None = None
    lm_weight: float | None = None
    language: str | None = None
    prompt: str | None = None
    task: WhisperTask | None = None
    n_best: int = 1
    track: int | None = None

    def __post_init__(self) -> None:
        if self.beam_width is not None:
            check_whole("beam_width", self.beam_width, 1, MAX_BEAM_WIDTH)
        if self.boost_weight is not None:
            check_number("boost_weight", self.boost_weight, 0, MAX_WEIGHT)
        if self.lm_weight is not None:
            check_number("lm_weight", self.lm_weight, 0, 1000)
        check_whole("n_best", self.n_best, 1, MAX_BEAM_WIDTH)
        if self.track is not None:
            check_whole("track", self.track, 1)
        if self.task is not None:
            check_choice("task", self.task, get_args(WhisperTask))
        for name in ("language", "prompt"):
            if not isinstance(getattr(self, name), str | None):
                raise BeamstarError(f"{name} must be text, not {getattr(self, name)!r:.60}")
        if self.boost is not None:  # Checked before a model is loaded, and an iterator read once.
            checked = weights_of(self.boost, 1)
            phrases = dict(self.boost) if isinstance(self.boost, Mapping) else list(checked)
            object.__setattr__(self, "boost", phrases)

    def width(self, default: int) -> int:
        """Of a beam of tokens. With boosts, it has a place for the text that they do not change."""
        return max(self.beam_width or default, self.n_best, 2 if self.boost_weights(1) else 1)

    def boost_weights(self, default: float) -> dict[str, float]:
        """Each phrase to boost, and its weight."""
        weight = default if self.boost_weight is None else self.boost_weight
        return weights_of(self.boost or (), weight)
