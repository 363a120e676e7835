"""One recording from start to end: blocks of samples, windows, timed words, segments."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from beamstar._support.progress import Advance, Progress, no_progress
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.speech.audio import SAMPLE_RATE, Audio, blocks_of, seconds_of
from beamstar.speech.options import TranscribeOptions
from beamstar.speech.recognizer import Recognition, Recognizer
from beamstar.speech.samples import AudioCutShort
from beamstar.speech.segments import LONG_PAUSE, ends_sentence, segments_of
from beamstar.speech.transcript import Segment, Transcript, WindowSearch, Word
from beamstar.speech.windows import FRAME_SECONDS, Window, WindowCutter
from beamstar.steering.capitals import Capitals

_NOTED_SECONDS = 3  # So much speech with no word is worth a note; less is often a cough or a laugh.
_SHORT_WORD = 0.125  # Seconds.


class TranscriptCutShort(BeamstarError):
    """An audio file is damaged, or ends before it should.

    Attributes:
        transcript: What could be read of it.
    """

    transcript: Transcript


class Transcription:
    """Iterate over it for the segments of a recording, a list at a time, as they are found.

    An empty list says that live audio has paused, and that no segment is being held back.
    """

    def __init__(
        self,
        audio: Audio,
        recognizer: Recognizer,
        options: TranscribeOptions,
        progress: Progress = no_progress,
    ) -> None:
        self._audio, self._recognizer, self._options = audio, recognizer, options
        self._progress, self._capitals = progress, Capitals(options.boost_weights(1))
        self._segments: list[Segment] = []
        self._searches: list[WindowSearch] = []
        self._previous: Recognition | None = None
        self._samples = self._reported = 0
        self._is_noted = False

    @property
    def transcript(self) -> Transcript:
        """What has been found so far."""
        return Transcript.of(
            list(self._segments), self._samples / SAMPLE_RATE, list(self._searches)
        )

    def run(self) -> Transcript:
        for _ in self:
            pass
        return self.transcript

    def __iter__(self) -> Iterator[list[Segment]]:
        total, has_voice = seconds_of(self._audio), False
        with self._progress("Transcribing", total and math.ceil(total)) as advance:  # type: ignore[arg-type]
            try:
                for batch in self._batches(advance):
                    has_voice = has_voice or bool(batch)
                    if not batch:
                        yield []
                    elif segments := self._recognize(batch):
                        yield segments
            except AudioCutShort as damage:
                error = TranscriptCutShort(str(damage))
                error.transcript = self.transcript
                raise error from None
        if has_voice and not self._segments and not self._is_noted:
            message = "the voice detector found something, but the model wrote no words for it"
            warnings.warn(message, BeamstarWarning, stacklevel=2)

    def _batches(self, advance: Advance) -> Iterator[list[Window]]:
        """The first batches are small, so that the first results come soon."""
        cutter, size = WindowCutter(self._recognizer.window_seconds), 1
        windows, damage = list[Window](), None

        def take(least: int) -> Iterator[list[Window]]:
            nonlocal size
            while len(windows) >= min(least, size):
                batch, windows[:size] = windows[:size], []
                yield batch
                size = min(4 * size, self._recognizer.batch_size)
                report(batch[-1].span[1])

        def report(seconds: float) -> None:
            advance(max(0, math.ceil(seconds) - self._reported))
            self._reported = max(self._reported, math.ceil(seconds))

        try:
            for block in blocks_of(self._audio, self._options.track, self._options.language):
                self._samples += len(block)
                windows += cutter.add(block) if len(block) else cutter.flush(self._sentence_start)
                yield from take(self._recognizer.batch_size if len(block) else 1)
                yield from () if len(block) else [[]]
        except AudioCutShort as error:
            damage = error
        windows += cutter.finish()
        yield from take(1)
        report(self._samples / SAMPLE_RATE)
        if damage:
            raise damage

    def _sentence_start(self, window: Window) -> float | None:
        """The words serve only to place a cut. Those that are written come from whole windows."""
        found = self._recognizer.recognize([window], self._previous)
        words = [word for each in found for word in _placed(each)]
        return max((b.start for a, b in pairwise(words) if ends_sentence(a, b)), default=None)

    def _recognize(self, windows: Sequence[Window]) -> list[Segment]:
        segments: list[Segment] = []
        for found in self._recognizer.recognize(windows, self._previous):
            window, words = found.window, []
            end = self._previous_end(segments)
            texts = self._capitals.apply([word.text for word in found.words])
            for word, text in zip(_placed(found), texts, strict=True):
                start, end = max(word.start, end), max(word.start, word.end, end)
                words.append(replace(word, start=start, end=end, text=text))
            if found.result:
                self._searches.append(WindowSearch(*window.span, found.result))
            if words:
                self._previous = found
            elif window.is_speech.sum() * FRAME_SECONDS >= _NOTED_SECONDS or _ran_on(found):
                message = (
                    "there seems to be speech from {:.1f} to {:.1f} s, but the model wrote none"
                )
                warnings.warn(message.format(*window.span), BeamstarWarning, stacklevel=2)
                self._is_noted = True
            segments += segments_of(words, found.language)
        self._segments += segments
        return segments

    def _previous_end(self, segments: list[Segment]) -> float:
        return (segments or self._segments)[-1].end if segments or self._segments else 0.0


def _placed(found: Recognition) -> list[Word]:
    """The words, with their times in the recording.

    A model may time a phrase's first word early, where there is no speech. A window leaves out
    most of a long pause, so the word would land seconds away. It belongs with its phrase.
    """
    words = list(map(found.window.place, found.words))
    for at, (word, following) in enumerate(pairwise(words)):
        is_first = word.text[-1].isalnum() and not (at and words[at - 1].text[-1].isalnum())
        frame = min(int(found.words[at].start / FRAME_SECONDS), len(found.window) - 1)
        is_in_pause = not found.window.is_speech[frame]
        if is_first and is_in_pause and following.start - word.end >= LONG_PAUSE:
            start = round(following.start - _SHORT_WORD, 3)
            words[at] = replace(word, start=start, end=following.start)
    return words


def _ran_on(found: Recognition) -> bool:
    """Whether the search's best text had not ended when the model's context was full."""
    return bool(found.result and not all(each.finished for each in found.result.hypotheses[:1]))
