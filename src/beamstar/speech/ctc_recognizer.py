"""Windows through a CTC model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.speech.ctc.decoder import CtcDecoder
from beamstar.speech.options import CTC_DEFAULTS, TranscribeOptions
from beamstar.speech.recognizer import Recognition
from beamstar.speech.transcript import Word
from beamstar.speech.windows import Window

if TYPE_CHECKING:
    from beamstar.speech.ctc.model import CtcModel


class CtcRecognizer:
    window_seconds = 25.0  # Attention's cost grows with the square, and few were trained on more.
    batch_size = 1

    def __init__(
        self, model: "CtcModel", lm: NgramModel | None, options: TranscribeOptions
    ) -> None:
        if options.language or options.prompt or options.task == "translate":
            raise BeamstarError("language, prompt and task are for Whisper; a CTC model takes none")
        self._model = model
        self._decoder = CtcDecoder(
            model.labels,
            lm,
            boost=options.boost_weights(CTC_DEFAULTS.boost_weight),
            alpha=CTC_DEFAULTS.lm_weight if options.lm_weight is None else options.lm_weight,
            beam_width=options.beam_width or CTC_DEFAULTS.beam_width,
        )

    def recognize(
        self, windows: Sequence[Window], previous: Recognition | None
    ) -> list[Recognition]:
        return list(map(self._recognize, windows))

    def _recognize(self, window: Window) -> Recognition:
        frames = self._model.frame_log_probs(window.samples)
        step, words = window.seconds / len(frames), []
        for text, start, stop in self._decoder.words(frames):
            words.append(Word(start * step, stop * step, text, 1.0))
        return Recognition(window, words)
