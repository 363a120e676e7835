"""Segments as SubRip (SRT) and WebVTT subtitles."""

import html
import re
from collections.abc import Iterable
from typing import Literal

from beamstar.speech.cues import Cue, CueMaker
from beamstar.speech.timed_text import Segment


class SubtitleWriter:
    """Gives the text of a file a piece at a time, as its segments come."""

    def __init__(self, format: Literal["srt", "vtt"], max_line: int | None = None) -> None:
        self._is_vtt, self._maker, self._count = format == "vtt", CueMaker(max_line), 0
        self._header = "WEBVTT\n" if self._is_vtt else ""

    def add(self, segments: Iterable[Segment]) -> str:
        return self._text([cue for segment in segments for cue in self._maker.add(segment)])

    def flush(self, until: float = 0.0) -> str:
        """What is held back. The last cue may stay on screen up to `until`."""
        return self._text(self._maker.flush(until))

    def _text(self, cues: list[Cue]) -> str:
        text, self._header = self._header, ""
        for cue in cues:
            self._count += 1
            if self._is_vtt:
                text += f"\n{_span(cue, '.')}\n{html.escape(cue.text, quote=False)}\n"
            else:
                text += "\n" * (self._count > 1)
                text += f"{self._count}\n{_span(cue, ',')}\n{_without_markup(cue.text)}\n"
        return text


def _without_markup(text: str) -> str:
    """SRT has no escapes, so a zero-width space keeps a player from reading text as markup."""
    return re.sub(r"<(?=\S)|\{(?=\\)|--(?=>)", "\\g<0>\u200b", text)


def _span(cue: Cue, point: str) -> str:
    return f"{_clock(cue.start, point)} --> {_clock(cue.end, point)}"


def _clock(seconds: float, point: str) -> str:
    whole, milliseconds = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{milliseconds:03}"
