"""One window through a CTC model. Its phrases are single words, which `gather_words` joins."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.speech.ctc.decoder import CtcDecoder
from beamstar.speech.options import CTC_DEFAULTS, TranscribeOptions
from beamstar.speech.subtitles import LINE_LENGTH
from beamstar.speech.transcript import Segment
from beamstar.speech.windows import Heard, Window

if TYPE_CHECKING:
    from beamstar.speech.ctc.model import CtcModel

_PAUSE_SECONDS = 0.6  # Between words, it ends a segment.
_LONGEST_SECONDS = 7.0


class CtcRecognizer:
    window_seconds = 25.0  # Attention's cost grows with the square, and few were trained on more.

    def __init__(
        self, model: "CtcModel", lm: NgramModel | None, options: TranscribeOptions
    ) -> None:
        if options.language or options.prompt:
            raise BeamstarError("language and prompt are for Whisper; a CTC model takes neither")
        self._model = model
        self._decoder = CtcDecoder(
            model.labels,
            lm,
            boost=options.boost_weights(CTC_DEFAULTS.boost_weight),
            alpha=CTC_DEFAULTS.lm_weight if options.lm_weight is None else options.lm_weight,
            beam_width=options.beam_width or CTC_DEFAULTS.beam_width,
        )

    def hear(self, window: Window, language: str | None) -> tuple[Heard, None]:
        frames = self._model.frame_log_probs(window.samples)
        step = window.seconds / len(frames)
        words = self._decoder.words(frames)
        return Heard(
            [Segment(start * step, stop * step, word) for word, start, stop in words]
        ), None


def gather_words(words: Iterable[Segment]) -> Iterator[Segment]:
    """Runs of words, up to a pause or to what one subtitle holds."""
    run = None
    for word in words:
        if run is None:
            run = word
        elif (
            word.start - run.end < _PAUSE_SECONDS
            and word.end - run.start <= _LONGEST_SECONDS
            and len(run.text) + len(word.text) < 2 * LINE_LENGTH
        ):
            run = Segment(run.start, word.end, f"{run.text} {word.text}")
        else:
            yield run
            run = word
    if run is not None:
        yield run
