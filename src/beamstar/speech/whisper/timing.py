"""When each word was said, by dynamic time warping over the decoder's cross-attention."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.speech.segments import LONG_PAUSE
from beamstar.speech.timed_text import Word
from beamstar.speech.windows import FRAME_SECONDS, Window
from beamstar.speech.words import words_of_tokens

POSITION_SECONDS = 0.02
"""The time from one position of the encoder's output to the next."""
_LEAD, _TAIL = 0.25, 0.6
"""How far a word may reach before its first peak and after its last. Chosen on LJ Speech."""
_TOWARDS_PEAK = 1 / 3
"""The path enters a word early, and its first peak is late. Chosen on LJ Speech too."""


class Timing(NamedTuple):
    """Times are in seconds from the window's start. A peak is where the attention is highest."""

    words: list[Word]
    word_peaks: list[float]
    token_peaks: NDArray[np.float64]  # without those of punctuation


def timed(
    window: Window,
    pieces: Sequence[bytes],
    log_probs: Sequence[float],
    heads: Sequence[NDArray[np.float32]],
) -> Timing:
    """Each head has a row for each token, as it is predicted, and may have one for the end."""
    positions = max(1, round(window.seconds / POSITION_SECONDS))
    weights = sum(_normalized(head[:, :positions], axis=1, order=1) for head in heads)
    assert isinstance(weights, np.ndarray)
    # Punctuation makes no sound, and would take time from the word after it.
    is_sound = np.ones(len(weights), np.bool_)
    is_sound[: len(pieces)] = [bool(piece.strip(b" .,;:!?\"'-")) for piece in pieces]
    starts = np.append(warp(_normalized(weights[is_sound], axis=0, order=2)), positions)
    edges = POSITION_SECONDS * starts[np.append(0, is_sound.cumsum())[: len(pieces) + 1]]
    peaks = POSITION_SECONDS * (weights - weights.mean(axis=0)).argmax(axis=1)[: len(pieces)]
    at_peaks = words_of_tokens(pieces, peaks, peaks, log_probs)
    words = words_of_tokens(pieces, edges[:-1], edges[1:], log_probs)
    spans = [(FRAME_SECONDS * u.start, FRAME_SECONDS * u.stop) for u in window.utterances()]
    return Timing(
        _rejoined([_trimmed(*pair, spans) for pair in zip(words, at_peaks, strict=True)], window),
        [word.start for word in at_peaks],
        peaks[is_sound[: len(pieces)]],
    )


def _normalized(weights: NDArray[np.float32], axis: int, order: int) -> NDArray[np.float32]:
    return weights / (np.linalg.norm(weights, order, axis, keepdims=True) + np.float32(1e-20))


def warp(scores: NDArray[np.float32]) -> NDArray[np.int64]:
    """The first position of each token, on the monotonic path with the highest sum of scores.

    A token shares its last position with the next, so it may take no time.
    """
    sums = np.cumsum(scores, axis=1, dtype=np.float64)
    entries = np.full(scores.shape, -np.inf)  # a token's worth if it starts there, less its sums
    entries[0, 0] = 0
    for token in range(1, len(scores)):
        before = np.maximum.accumulate(entries[token - 1]) + sums[token - 1]
        entries[token] = before - sums[token] + scores[token]
    starts, last = np.zeros(len(scores), np.int64), scores.shape[1] - 1
    for token in range(len(scores) - 1, 0, -1):
        last = starts[token] = entries[token, : last + 1].argmax()
    return starts


def _trimmed(word: Word, peaks: Word, utterances: list[tuple[float, float]]) -> Word:
    """The path gives every moment to some word. A word keeps the speech near its peaks."""
    start, end = word.start, word.end
    if touched := [(low, high) for low, high in utterances if low < end and start < high]:
        low, high = min(touched, key=lambda span: max(span[0] - peaks.start, peaks.start - span[1]))
        start, end = max(start, low), min(end, high)
    first, last = sorted(min(max(peak, start), end) for peak in (peaks.start, peaks.end))
    start, end = max(start, first - _LEAD), min(end, last + _TAIL)
    return replace(word, start=start + _TOWARDS_PEAK * (first - start), end=end)


def _rejoined(words: list[Word], window: Window) -> list[Word]:
    """A phrase's first word also attends to music before it. It belongs with its phrase."""
    for at, (word, following) in enumerate(pairwise(words)):
        is_first = word.text[-1].isalnum() and not (at and words[at - 1].text[-1].isalnum())
        if is_first and window.place(following).start - window.place(word).end >= LONG_PAUSE:
            # Ending short of the next word keeps it in the margin, if the detector was late.
            start = max(word.start, following.start - 0.75 * _LEAD)
            words[at] = replace(word, start=start, end=max(start, following.start - _LEAD / 3))
    return words
