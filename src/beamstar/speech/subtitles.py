"""Segments as SubRip (SRT) and WebVTT subtitles."""

import html
import math
import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

LINE_LENGTH = 42
"""The usual limit of broadcasters. A cue has up to two lines."""


class Cue(NamedTuple):
    """The text that is on screen at one time."""

    start: float
    end: float
    text: str


def srt(segments: Iterable[tuple[float, float, str]]) -> str:
    """SRT has no escapes, so a zero-width space keeps a player from reading text as markup."""
    return "\n".join(
        f"{number}\n{_span(cue, ',')}\n{_without_markup(cue.text)}\n"
        for number, cue in enumerate(cues(segments), 1)
    )


def vtt(segments: Iterable[tuple[float, float, str]]) -> str:
    blocks = (
        f"{_span(cue, '.')}\n{html.escape(cue.text, quote=False)}\n" for cue in cues(segments)
    )
    return "\n".join(["WEBVTT\n", *blocks])


def cues(segments: Iterable[tuple[float, float, str]]) -> Iterator[Cue]:
    """Split each segment into cues of up to two lines, with times in proportion to their length."""
    for start, end, text in segments:
        lines = _even_lines(" ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split()))
        total = sum(map(len, lines))
        for first in range(0, len(lines), 2):
            before, upto = (sum(map(len, lines[:count])) / total for count in (first, first + 2))
            times = (start + share * (end - start) for share in (before, upto))
            yield Cue(next(times), next(times), "\n".join(lines[first : first + 2]))


def _even_lines(text: str) -> list[str]:
    """As few cues as the text needs, with lines as short as that allows."""
    lines = textwrap.wrap(text, LINE_LENGTH, break_on_hyphens=False)
    count = len(lines) + (len(lines) > 1) * (len(lines) % 2)
    longest_word = min(LINE_LENGTH, max(map(len, text.split()), default=1))
    for width in range(max(math.ceil(len(text) / max(count, 1)), longest_word), LINE_LENGTH):
        if len(shorter := textwrap.wrap(text, width, break_on_hyphens=False)) <= count:
            return shorter
    return lines


def _without_markup(text: str) -> str:
    return re.sub(r"<(?=\S)|\{(?=\\)|--(?=>)", "\\g<0>\u200b", text)


def _span(cue: Cue, point: str) -> str:
    return f"{_clock(cue.start, point)} --> {_clock(cue.end, point)}"


def _clock(seconds: float, point: str) -> str:
    whole, milliseconds = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{milliseconds:03}"
