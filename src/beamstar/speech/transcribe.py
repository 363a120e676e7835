"""`transcribe` and `iter_transcribe`: from audio of any length to timed text."""

from collections.abc import Iterator
from itertools import chain

from beamstar._support.options import checks_names
from beamstar._support.progress import Progress, no_progress
from beamstar.neural.settings import Settings, WhisperTask
from beamstar.speech.audio import Audio, seconds_of
from beamstar.speech.choice import NgramSource, SpeechModel, recognizer_for
from beamstar.speech.options import TranscribeOptions
from beamstar.speech.pipeline import Transcription
from beamstar.speech.transcript import Segment, Transcript
from beamstar.steering.phrases import BoostedPhrases


@checks_names
def transcribe(
    audio: Audio,
    model: SpeechModel = None,
    *,
    beam_width: int | None = TranscribeOptions.beam_width,
    boost: BoostedPhrases | None = TranscribeOptions.boost,
    boost_weight: float | None = TranscribeOptions.boost_weight,
    lm: NgramSource = None,
    lm_weight: float | None = TranscribeOptions.lm_weight,
    language: str | None = TranscribeOptions.language,
    prompt: str | None = TranscribeOptions.prompt,
    task: WhisperTask | None = TranscribeOptions.task,
    track: int | None = TranscribeOptions.track,
    n_best: int = TranscribeOptions.n_best,
    progress: Progress = no_progress,
) -> Transcript:
    """The speech in a recording of any length, with its times.

    Args:
        audio: A file in any common format, rate and number of channels, by its name or open in
            binary; float samples from -1 to 1, in one channel at 16 kHz; or an iterator of blocks
            of such samples, which is taken to be live.
        model: A speech model: `hf:NAME`, a folder, or what `load_model` gave. For several
            recordings, load it once. None is Parakeet, or Whisper for what that cannot do; they
            stay loaded for later calls.
        beam_width: None means 4 for a transducer, 5 for Whisper, and 100 for a CTC model.
        boost: Names and terms to spell right, or the weight of each.
        boost_weight: The weight of a phrase that has none of its own. None means 15, or less in a
            list of over 100; for a CTC model it means 10.
        lm: An n-gram model of text like that which is spoken, its file, or `"default"`.
        lm_weight: None means 0.15, or 0.5 for a CTC model of characters.
        language: A code such as `"en"`. None detects it for each stretch of speech.
        prompt: For Whisper, text that sets the subject and the style of every window.
        task: `"translate"` writes English, whatever was spoken. It needs Whisper.
        track: Which of a file's sound tracks, from 1. None prefers one in `language`, and then the
            file's default.
        n_best: The most texts in each result of `Transcript.searches`.
        progress: Opens a progress bar, which counts seconds of audio.

    Raises:
        TranscriptCutShort: If the file is damaged or cut short. It holds what could be read.
    """
    return transcription(audio, model, lm, TranscribeOptions.among(locals()), progress).run()


@checks_names
def iter_transcribe(
    audio: Audio,
    model: SpeechModel = None,
    *,
    beam_width: int | None = TranscribeOptions.beam_width,
    boost: BoostedPhrases | None = TranscribeOptions.boost,
    boost_weight: float | None = TranscribeOptions.boost_weight,
    lm: NgramSource = None,
    lm_weight: float | None = TranscribeOptions.lm_weight,
    language: str | None = TranscribeOptions.language,
    prompt: str | None = TranscribeOptions.prompt,
    task: WhisperTask | None = TranscribeOptions.task,
    track: int | None = TranscribeOptions.track,
) -> Iterator[Segment]:
    """The segments of a transcript, each as soon as it is found.

    From a pipe or an iterator that stays open, a sentence comes a second after the pause that
    ends it, or within about three if there is no pause. The arguments are those of `transcribe`.

    Raises:
        TranscriptCutShort: After the last segment, if the file is damaged or cut short.
    """
    return chain.from_iterable(transcription(audio, model, lm, TranscribeOptions.among(locals())))


def transcription(
    audio: Audio,
    model: SpeechModel,
    lm: NgramSource,
    options: TranscribeOptions,
    progress: Progress = no_progress,
    settings: Settings = Settings(),  # noqa: B008
) -> Transcription:
    seconds_of(audio)  # Bad audio is refused before the model is loaded.
    return Transcription(audio, recognizer_for(model, lm, options, settings), options, progress)
