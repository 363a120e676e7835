"""What `transcribe` returns."""

from dataclasses import dataclass
from typing import NamedTuple

from beamstar._support.scripts import UNSPACED_LANGUAGES
from beamstar.speech.subtitles import srt, vtt


class Segment(NamedTuple):
    """A phrase or a sentence, and when it was said."""

    start: float
    """In seconds from the start of the audio."""
    end: float
    """In seconds, and never after the next segment's start."""
    text: str
    """With no space at either end."""

    def later_by(self, seconds: float) -> "Segment":
        return Segment(round(self.start + seconds, 3), round(self.end + seconds, 3), self.text)


@dataclass(frozen=True)
class Transcript:
    """The speech in one recording."""

    segments: list[Segment]
    """In order of time. Silence has none."""
    language: str | None
    """The code that Whisper detected or was given. None for silence, and for a CTC model."""
    duration: float
    """The length of the audio in seconds."""

    @property
    def text(self) -> str:
        """All that was said."""
        is_unspaced = self.language in UNSPACED_LANGUAGES
        return ("" if is_unspaced else " ").join(segment.text for segment in self.segments)

    def to_dict(self) -> dict[str, object]:
        """The fields, as `--json` prints them."""
        return {
            "text": self.text,
            "language": self.language,
            "duration": self.duration,
            "segments": [segment._asdict() for segment in self.segments],
        }

    def to_srt(self) -> str:
        """SubRip subtitles."""
        return srt(self.segments)

    def to_vtt(self) -> str:
        """WebVTT subtitles."""
        return vtt(self.segments)
