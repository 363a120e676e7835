"""Windows through a CTC model."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.speech.ctc.alphabet import Alphabet
from beamstar.speech.ctc.decoder import CtcDecoder
from beamstar.speech.ctc.forward import text_log_prob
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
        self._model, self._alphabet = model, Alphabet(model.labels)
        self._wants_search = options.n_best > 1
        self._decoder = CtcDecoder(
            model.labels,
            lm,
            boost=options.boost_weights(CTC_DEFAULTS.boost_weight),
            alpha=CTC_DEFAULTS.lm_weight if options.lm_weight is None else options.lm_weight,
            beam_width=options.beam_width or CTC_DEFAULTS.beam_width,
            n_best=options.n_best,
        )

    def recognize(
        self, windows: Sequence[Window], previous: Recognition | None
    ) -> list[Recognition]:
        return list(map(self._recognize, windows))

    def _recognize(self, window: Window) -> Recognition:
        frames = self._model.frame_log_probs(window.samples)
        step, words = window.seconds / len(frames), []
        probabilities = np.exp(self._alphabet.log_probs(frames))
        for text, start, stop in self._decoder.words(frames):
            # The probability that the word's own frames spell it.
            log_prob = text_log_prob(self._alphabet.table, probabilities[start:stop], text)
            probability = round(math.exp(min(log_prob, 0)), 4)
            words.append(Word(start * step, stop * step, text, probability))
        result = self._decoder.search(frames) if self._wants_search else None
        return Recognition(window, words, None, result)
