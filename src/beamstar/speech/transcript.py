"""What `transcribe` and `align` return."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from beamstar._support.scripts import UNSPACED_LANGUAGES
from beamstar.search.result import Result
from beamstar.speech.subtitles import SubtitleWriter
from beamstar.speech.timed_text import Segment, Word

__all__ = ["Segment", "Transcript", "WindowSearch", "Word"]


class WindowSearch(NamedTuple):
    """The search for the text of one window of the audio."""

    start: float
    """In seconds from the start of the audio."""
    end: float
    """In seconds."""
    result: Result
    """The best texts, and what is proved of them."""


@dataclass(frozen=True)
class Transcript:
    """The speech in one recording."""

    segments: list[Segment]
    """In order of time. Silence has none."""
    language: str | None
    """The code of the language that is spoken longest. None if the model does not tell it."""
    duration: float
    """The length of the audio in seconds."""
    searches: Sequence[WindowSearch] = field(default=(), compare=False, repr=False)
    """Each window's n-best list, with `optimal` and `bound`. For CTC, set `n_best` over 1."""

    @classmethod
    def of(
        cls, segments: list[Segment], duration: float, searches: Sequence[WindowSearch] = ()
    ) -> Self:
        """The transcript that some segments make."""
        seconds = Counter[str | None]()
        for segment in segments:
            seconds[segment.language] += round(1000 * (segment.end - segment.start))
        language = max(seconds, key=seconds.__getitem__, default=None)
        return cls(segments, language, round(duration, 3), searches)

    @property
    def words(self) -> list[Word]:
        """Every word, in order."""
        return [word for segment in self.segments for word in segment.words]

    @property
    def text(self) -> str:
        """All that was said."""
        usual = self.language not in UNSPACED_LANGUAGES
        return "".join(
            " " * (segment.words[0].spaced if segment.words else usual) + segment.text
            for segment in self.segments
        ).lstrip(" ")

    def to_dict(self) -> dict[str, object]:
        """The fields, as `--json` prints them."""
        return {
            "text": self.text,
            "language": self.language,
            "duration": self.duration,
            "segments": [segment.to_dict() for segment in self.segments],
            "words": [word.to_dict() for word in self.words],
        }

    def to_srt(self, max_line: int | None = None) -> str:
        """SubRip subtitles. A line has up to `max_line` characters: 42, or 16 in Chinese."""
        return self._subtitles("srt", max_line)

    def to_vtt(self, max_line: int | None = None) -> str:
        """WebVTT subtitles, with the same cues."""
        return self._subtitles("vtt", max_line)

    def _subtitles(self, format: Literal["srt", "vtt"], max_line: int | None) -> str:
        writer = SubtitleWriter(format, max_line)
        return writer.add(self.segments) + writer.flush(self.duration)
