"""The two ways in which Whisper's text can fail its audio, and where its attention shows them.

A loop is text that repeats while the audio does not advance. A skip is speech that no token
attends to, as when the model passes over a speaker.
"""

from collections.abc import Sequence

import numpy as np
import regex
from numpy.typing import NDArray

from beamstar.speech.timed_text import Word
from beamstar.speech.windows import FRAME_SECONDS, Window

_SHORTEST_WORD = 0.06
"""Seconds. No one says a word in less."""
_LEAST_LOOP = 3
"""Words. The attention is too coarse to tell fewer from a stutter."""
_REACH = 20
"""Frames on each side of a token's peak of attention that it accounts for: a long syllable."""
_BEFORE_SKIP, _INTO_SKIP = 14, 4
"""Frames around the start of a skip in which the word before it ends."""


def without_loops(words: Sequence[Word], peaks: Sequence[float]) -> list[Word]:
    """The words, less each copy of the run before it that does not advance through the audio.

    It does not if it takes no time, or attends no further on. `peaks` are each word's, in seconds.
    """
    keys = [regex.sub(r"\p{P}", "", word.text).casefold() for word in words]
    kept, lengths = list(range(len(words))), [word.end - word.start for word in words]
    for size in range(1, len(kept) // 2 + 1):
        at, least = 0, _SHORTEST_WORD * size
        while at + 2 * size <= len(kept):
            first, second = slice(at, at + size), slice(at + size, at + 2 * size)
            if keys[at] == keys[at + size] and keys[first] == keys[second]:
                is_first = _total(lengths, kept[first]) < _total(lengths, kept[second])
                shorter = first if is_first else second
                advance = (_total(peaks, kept[second]) - _total(peaks, kept[first])) / size
                if min(_total(lengths, kept[shorter]), advance) < least:
                    del kept[shorter], keys[shorter]
                    continue
            at += 1
    return [words[at] for at in kept] if len(words) - len(kept) >= _LEAST_LOOP else list(words)


def _total(values: Sequence[float], places: Sequence[int]) -> float:
    return sum(values[at] for at in places)


def first_skip(window: Window, peaks: NDArray[np.float64]) -> range | None:
    """The frames of the first speech that no token accounts for. `peaks` are in seconds."""
    if len(peaks) > 1 and not np.ptp(peaks):  # Attention that never moves is no evidence.
        return None
    frames = peaks / FRAME_SECONDS
    for utterance in window.utterances():
        own = np.sort(frames[(utterance.start - 3 <= frames) & (frames < utterance.stop + 3)])
        starts, stops = [utterance.start, *own + _REACH], [*own - _REACH, utterance.stop]
        for start, stop in zip(starts, stops, strict=True):
            if stop - start >= _REACH:
                return range(int(start), int(stop))
    return None


def split_at(window: Window, skip: range) -> tuple[Window, Window] | None:
    """Whisper seldom skips the speech that starts a window, so a part starts with what it did."""
    if all(skip.start != utterance.start for utterance in window.utterances()):
        cut = window.softest(skip.start - _BEFORE_SKIP, skip.start + _INTO_SKIP)
    elif pauses := window.pauses():
        cut = min(pauses, key=lambda frame: abs(frame - skip.start))
    else:
        return window.halves()
    return window[:cut], window[cut:]
