"""The two ways in which Whisper's text can fail its audio, and where its attention shows them.

A loop is text that repeats while the audio does not advance. A skip is speech that no token
attends to, as when the model passes over a speaker.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from beamstar.speech.transcript import Word
from beamstar.speech.windows import FRAME_SECONDS, Window

_SHORTEST_WORD = 0.06
"""Seconds. No one says a word in less."""
_REACH = 20
"""Frames on each side of a token's peak of attention that it accounts for: a long syllable."""


def without_loops(words: Sequence[Word]) -> list[Word]:
    """Wherever a run of words stands twice in a row, a copy that takes no time is left out."""
    kept = list(words)
    keys = ["".join(filter(str.isalnum, word.text)).casefold() for word in kept]
    for size in range(1, len(kept) // 2 + 1):
        at = 0
        while at + 2 * size <= len(kept):
            first, second = slice(at, at + size), slice(at + size, at + 2 * size)
            if keys[at] == keys[at + size] and keys[first] == keys[second]:
                shorter = min(second, first, key=lambda copy: _seconds(kept[copy]))
                if _seconds(kept[shorter]) < _SHORTEST_WORD * size:
                    del kept[shorter], keys[shorter]
                    continue
            at += 1
    return kept


def _seconds(words: Sequence[Word]) -> float:
    return sum(word.end - word.start for word in words)


def first_skip(window: Window, peaks: NDArray[np.float64]) -> range | None:
    """The frames of the first speech that no token accounts for. `peaks` are in seconds."""
    frames = peaks / FRAME_SECONDS
    for utterance in window.utterances():
        own = np.sort(frames[(utterance.start - 3 <= frames) & (frames < utterance.stop + 3)])
        starts, stops = [utterance.start, *own + _REACH], [*own - _REACH, utterance.stop]
        for start, stop in zip(starts, stops, strict=True):
            if stop - start >= _REACH:
                return range(int(start), int(stop))
    return None
