"""`transcribe`: from audio of any length to timed text."""

import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from numpy.typing import ArrayLike

from beamstar._support.options import checks_names
from beamstar._support.progress import Progress, no_progress
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.neural.names import check_name, is_ngram
from beamstar.neural.settings import Settings
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.search.scorer import Scorer
from beamstar.speech.audio import AudioCutShort, Samples, blocks_of, seconds_of
from beamstar.speech.ctc_recognizer import CtcRecognizer, gather_words
from beamstar.speech.loading import load_pretrained
from beamstar.speech.options import DEFAULT_MODEL, TranscribeOptions
from beamstar.speech.transcript import Transcript
from beamstar.speech.whisper.recognizer import WhisperRecognizer
from beamstar.speech.whisper.scorer import WhisperScorer
from beamstar.speech.windows import Heard, Window, hear_all
from beamstar.steering.phrases import BoostedPhrases

if TYPE_CHECKING:
    from beamstar.speech.ctc.model import CtcModel


class TranscriptCutShort(BeamstarError):
    """An audio file is damaged, or ends before it should.

    Attributes:
        transcript: What could be read of it.
    """

    transcript: Transcript


@checks_names
def transcribe(
    audio: FilePath | ArrayLike,
    model: FilePath | Scorer = DEFAULT_MODEL,
    *,
    beam_width: int | None = TranscribeOptions.beam_width,
    boost: BoostedPhrases | None = TranscribeOptions.boost,
    boost_weight: float | None = TranscribeOptions.boost_weight,
    lm: NgramModel | FilePath | None = None,
    lm_weight: float | None = TranscribeOptions.lm_weight,
    language: str | None = TranscribeOptions.language,
    prompt: str | None = TranscribeOptions.prompt,
    progress: Progress = no_progress,
) -> Transcript:
    """The speech in a recording of any length, with its times.

    Args:
        audio: A file in any common format, rate and number of channels; or float samples from -1
            to 1, in one channel at 16 kHz.
        model: A Whisper or CTC model: `hf:NAME`, a folder, or what `load_model` gave. For several
            recordings, load it once.
        beam_width: None means 5 for Whisper, and 100 for a CTC model.
        boost: Names and terms to spell right, or the weight of each.
        boost_weight: The weight of a phrase that has none of its own. None means 15 for Whisper,
            or less in a list of over 100, and 10 for a CTC model.
        lm: An n-gram model of text like that which is spoken, its file, or `"default"`.
        lm_weight: None means 0.15 for Whisper, and 0.5 for a CTC model.
        language: For Whisper, a code such as `"en"`. None detects it in the first speech.
        prompt: For Whisper, text that sets the subject and the style of every window.
        progress: Opens a progress bar, which counts seconds of audio.

    Raises:
        TranscriptCutShort: If the file is damaged or cut short. It holds what could be read.
    """
    options = TranscribeOptions.among(locals())
    seconds_of(audio)  # Bad audio is refused before the model is loaded.
    return Transcriber(model, lm, options)(audio, progress)


def _load(model: FilePath | Scorer) -> Scorer | None:
    """None for the name of an n-gram model."""
    if isinstance(model, str | os.PathLike):
        check_name(name := os.fspath(model))
        return None if is_ngram(name) else load_pretrained(name, Settings())
    return model if isinstance(model, Scorer) else load_pretrained(model, Settings())


class Transcriber:
    """A model and its settings, ready for any number of recordings."""

    def __init__(
        self, model: FilePath | Scorer, lm: NgramModel | FilePath | None, options: TranscribeOptions
    ) -> None:
        if lm is None and options.lm_weight is not None:
            raise BeamstarError("a weight is given for a language model, but no model")
        ngrams = None if lm is None else load_ngram(lm)
        scorer = _load(model)
        self._recognizer: WhisperRecognizer | CtcRecognizer
        if isinstance(scorer, WhisperScorer):
            self._recognizer = WhisperRecognizer(scorer, ngrams, options)
        elif hasattr(scorer, "frame_log_probs"):
            self._recognizer = CtcRecognizer(cast("CtcModel", scorer), ngrams, options)
        else:
            name = os.fspath(model) if isinstance(model, str | os.PathLike) else "this model"
            raise BeamstarError(
                f"{name} is neither a Whisper nor a CTC model; give one such as {DEFAULT_MODEL}, "
                "as `load_model` gives it, with any n-gram model as the lm"
            )

    def __call__(self, audio: FilePath | ArrayLike, progress: Progress = no_progress) -> Transcript:
        language, done, damage = None, 0.0, None

        def blocks() -> Iterator[Samples]:
            nonlocal damage
            try:
                yield from blocks_of(audio)
            except AudioCutShort as error:
                damage = error

        def hear(window: Window) -> Heard:
            nonlocal language
            heard, language = self._recognizer.hear(window, language)
            return heard

        def reach(seconds: float) -> None:
            nonlocal done
            advance(math.ceil(seconds) - math.ceil(done))
            done = seconds

        total = seconds_of(audio)
        with progress("Transcribing", None if total is None else math.ceil(total)) as advance:
            phrases = hear_all(blocks(), self._recognizer.window_seconds, hear, reach)
            is_ctc = isinstance(self._recognizer, CtcRecognizer)
            segments = list(gather_words(phrases) if is_ctc else phrases)
        transcript = Transcript(segments, language, round(done, 3))
        if damage is not None:
            error = TranscriptCutShort(str(damage))
            error.transcript = transcript
            raise error
        return transcript
