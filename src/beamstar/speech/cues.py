"""Breaking timed words into the cues of subtitles, by dynamic programming over a subtitler's rules.

A cue has up to two lines, and lasts up to seven seconds. Among the ways to meet that, the best one
breaks at punctuation and pauses, and gives each cue the time that it takes to read.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import regex

from beamstar._support.options import check_whole
from beamstar.speech.function_words import is_function_word
from beamstar.speech.segments import LONG_PAUSE, ends_sentence
from beamstar.speech.timed_text import Segment, Word, text_of
from beamstar.speech.words import is_spaced, word_spans

LINE_LENGTH = 42
"""The usual limit of broadcasters for a line of subtitles."""

_WIDE = LINE_LENGTH / 16  # A usual line holds 16 Chinese, Japanese or Korean characters.
_CHARACTERS_A_SECOND, _SHORTEST, _LONGEST = 20, 1.0, 7.0
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")

# What a break costs after a sentence, after another mark, before a function word, after one, and
# elsewhere. A pause lowers it, and between two lines it counts half.
_SENTENCE, _MARK, _PHRASE, _DANGLING, _PLAIN = 0.0, 2.0, 7.0, 30.0, 11.0
_CUE, _FRAGMENT = 3.0, 5.0  # Of any cue, and of one that holds a scrap of a sentence.
_BRIEF, _FAST = 20.0, 3.0  # For each second that a cue lacks to be noticed, and to be read.


class Cue(NamedTuple):
    """The text that is on screen at one time."""

    start: float
    end: float
    text: str


class CueMaker:
    """Takes segments in order. A cue is given once no later word can change it."""

    def __init__(self, max_line: int | None = None) -> None:
        self._limit = LINE_LENGTH if max_line is None else check_whole("max_line", max_line, 1)
        self._wide = _WIDE if max_line is None else 1
        self._words: list[Word] = []
        self._language: str | None = None
        self._shown_until = 0.0

    def add(self, segment: Segment) -> list[Cue]:
        cues = []
        for word in (part for each in _shown_words(segment) for part in self._fitted(each)):
            if self._words and self._is_settled(word):
                cues += self.flush(word.start)
            self._words.append(word)
            self._language = segment.language
        return cues

    def flush(self, until: float = 0.0) -> list[Cue]:
        """The cues of all the words so far. The last may stay on screen up to `until`."""
        words, self._words, cues = self._words, [], []
        starts = [*(word.start for word in words), until]
        for first, middle, stop in self._best_breaks(words, starts):
            lines = [text_of(line) for line in (words[first:middle], words[middle:stop]) if line]
            start = max(starts[first], self._shown_until)
            wanted = start + max(_SHORTEST, _width("".join(lines), _WIDE) / _CHARACTERS_A_SECOND)
            end = max(words[stop - 1].end, min(wanted, starts[stop]), start + 0.001)
            self._shown_until = round(end, 3)
            cues.append(Cue(start, self._shown_until, "\n".join(lines)))
        return cues

    def _is_settled(self, following: Word) -> bool:
        last = self._words[-1]
        return following.start - last.end >= LONG_PAUSE or (
            ends_sentence(last, following) and _width(text_of(self._words), _WIDE) > LINE_LENGTH
        )

    def _fitted(self, word: Word) -> Iterator[Word]:
        """A word that is longer than a line, in parts that end between whole characters."""
        parts = [""]
        for character in regex.findall(r"\X", word.text):
            if parts[-1] and _width(parts[-1] + character, self._wide) > self._limit:
                parts.append("")
            parts[-1] += character
        step = (word.end - word.start) / len(parts)
        for at, part in enumerate(parts):
            start = word.start + at * step
            yield replace(
                word, start=start, end=start + step, text=part, spaced=word.spaced and not at
            )

    def _best_breaks(
        self, words: Sequence[Word], starts: Sequence[float]
    ) -> list[tuple[int, int, int]]:
        """For each cue, its first word, the first of its second line, and its stop."""
        is_end = [True, *(ends_sentence(*pair) for pair in pairwise(words)), True]
        breaks = [0.0, *map(self._break_cost, words, words[1:], is_end[1:]), 0.0]
        edges = [0.0, *accumulate(w.spaced + _width(w.text, self._wide) for w in words)]

        def width(first: int, stop: int) -> float:
            return edges[stop] - edges[first] - words[first].spaced

        def lines(first: int, stop: int) -> tuple[float, int]:
            if stop == first + 1 or width(first, stop) <= self._limit:
                return 0.0, stop
            sizes = ((at, width(first, at), width(at, stop)) for at in range(first + 1, stop))
            costs = [
                (breaks[at] / 2 + 3 * abs(top - bottom) / self._limit, at)
                for at, top, bottom in sizes
                if max(top, bottom) <= self._limit
            ]
            return min(costs, default=(math.inf, stop))

        best = [(0.0, 0, 0)]
        for stop in range(1, len(words) + 1):
            options: list[tuple[float, int, int]] = []
            for first in range(stop - 1, -1, -1):
                cost, middle = lines(first, stop)
                if options and (cost == math.inf or words[stop - 1].end - starts[first] > _LONGEST):
                    break
                shown = max(starts[stop], words[stop - 1].end) - starts[first]
                cost += _CUE + breaks[stop] + _BRIEF * max(0, _SHORTEST - shown)
                cost += _FAST * max(0, width(first, stop) / _CHARACTERS_A_SECOND - shown)
                is_scrap = stop - first <= 2 or any(is_end[first + 1 : stop])
                cost += _FRAGMENT * (is_scrap and not (is_end[first] and is_end[stop]))
                options.append((best[first][0] + cost, first, middle))
            best.append(min(options))
        cues, stop = [], len(words)
        while stop:
            cues.append((*best[stop][1:], stop))
            stop = best[stop][1]
        return cues[::-1]

    def _break_cost(self, word: Word, following: Word, is_end: bool) -> float:
        if is_end:
            return _SENTENCE
        if unicodedata.category(word.text[-1]).startswith("P") and word.text[-1] != ".":
            cost = _MARK
        elif is_function_word(word.text, self._language) or word.text[-1] == ".":  # as in "Mr."
            cost = _DANGLING
        else:
            is_phrase = is_function_word(following.text, self._language)
            cost = _PHRASE if is_phrase else _PLAIN
        return cost * (1 - min(max(following.start - word.end, 0), 0.6))


def _width(text: str, wide: float) -> float:
    return sum(wide if unicodedata.east_asian_width(each) in "WF" else 1 for each in text)


def _shown_words(segment: Segment) -> list[Word]:
    """Words that were not spoken stand in brackets. Text with no word times is spread evenly."""
    words = list(segment.words)
    if not words:
        text, length = _CONTROLS.sub(" ", segment.text), segment.end - segment.start
        for span in word_spans(text):
            start, end = (segment.start + length * at / len(text) for at in span)
            words.append(Word(start, end, text[slice(*span)], 1.0, is_spaced(text, span[0])))
    spoken, shown = [True, *(word.spoken for word in words), True], []
    for before, word, after in zip(spoken, words, spoken[2:], strict=False):
        if text := " ".join(_CONTROLS.sub(" ", word.text).split()):
            text = text if word.spoken else "[" * before + text + "]" * after
            shown.append(replace(word, text=text))
    return shown
