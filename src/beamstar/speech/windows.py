"""Cutting audio of any length into windows that a model can hear, at its pauses.

A window ends in the longest pause of its last two thirds. Where there is no pause, as over music,
its last phrase is not trusted: the next window starts with that phrase, and hears it whole.

    audio     |--- phrase ---  -- phrase --      --- phrase ------- phrase ---- phra|se ---
    windows   [                              ][                                     ]
                                                                               [          ...

Whisper may pass over a speaker, or stop at one. Where it seems to have, the window is cut at a
pause there and heard again, which can double no word however wrong the model's times are.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.speech.audio import SAMPLE_RATE, Samples
from beamstar.speech.transcript import Segment

FRAME = SAMPLE_RATE // 50
"""Loudness is measured every 20 ms."""
FRAMES_A_SECOND = SAMPLE_RATE // FRAME

# Set from what each comment says, and not tuned. benchmarks/speech_long.py measures them.
_SILENT_DB = -75.0  # Below this, nothing is a voice: it is a few steps of 16-bit audio.
_STEADY_DB = 3.0  # Loudness that varies less is hum or hiss.
_VOICED_SHARE = 0.3  # How far a voice is from the window's floor to its peak, at least.
_RANGE_DB = 60.0  # The floor is taken to be no further below the peak.
_LEAST_PAUSE = 10  # Frames. A stop consonant's silence is shorter.
_KEPT_SILENCE = 25  # Frames before a voice that stay in its window.
_LEAST_REST = 50  # Voiced frames after a window's last phrase that show that the model gave up.
_END_ERROR = 150  # Frames by which the end of that phrase may then be too late.
# Speech takes about 15 bytes a second in any script. A stretch this long with fewer may lack words.
_SPARSE_FRAMES, _SPARSE_BYTES_A_SECOND = 200, 7


class Window(NamedTuple):
    """What a model hears at once."""

    samples: Samples
    voiced: NDArray[np.bool_]  # [frames]

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE


class Heard(NamedTuple):
    """What a model made of a window. Times are from the window's start."""

    phrases: list[Segment]
    may_skip_speech: bool = False
    is_end_sure: bool = False  # Whether the last phrase's end can be trusted.


def loudness(samples: Samples) -> NDArray[np.floating]:
    """Each frame's power in decibels, without any constant offset of the samples."""
    frames = np.pad(samples, (0, -len(samples) % FRAME), "edge").reshape(-1, FRAME)
    return 10 * np.log10(frames.var(axis=1) + 1e-12)


def voiced_frames(decibels: NDArray[np.floating]) -> NDArray[np.bool_]:
    """The frames that may hold a voice. It errs toward yes; the model has the last word."""
    smooth = _smoothed(decibels)
    floor, peak = np.percentile(smooth, 5), smooth.max()
    if peak - floor < _STEADY_DB:
        return np.zeros(len(decibels), np.bool_)
    floor = max(floor, peak - _RANGE_DB)
    return decibels > max(_SILENT_DB, floor + _VOICED_SHARE * (peak - floor))


def _smoothed(decibels: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.convolve(np.pad(decibels, 2, "edge"), np.full(5, 0.2), "valid")


def frame_at(seconds: float) -> int:
    return round(seconds * FRAMES_A_SECOND)


def pauses_in(voiced: NDArray[np.bool_], start: int, stop: int) -> list[range]:
    """The frames of each pause from `start` to `stop`."""
    edges = start + np.flatnonzero(np.diff(np.concatenate([[True], voiced[start:stop], [True]])))
    gaps = (range(*pair) for pair in edges.reshape(-1, 2).tolist())
    return [gap for gap in gaps if len(gap) >= _LEAST_PAUSE]


def _cut(voiced: NDArray[np.bool_]) -> tuple[int, bool]:
    """The frame at which a full window ends, and whether that is in a pause."""
    if not (pauses := pauses_in(voiced, len(voiced) // 3, len(voiced))):
        return len(voiced), False
    # Up to a second, a longer pause is likelier to end a sentence. A later one saves work.
    best = max(pauses, key=lambda pause: min(len(pause), FRAMES_A_SECOND) * pause.start)
    return _cut_in(best), True


def _cut_in(pause: range) -> int:
    return pause.start + min(len(pause) // 2, _KEPT_SILENCE)


def _gives_up(phrases: list[Segment], voiced: NDArray[np.bool_]) -> bool:
    """Whether much voice follows the last phrase."""
    return bool(phrases) and voiced[frame_at(phrases[-1].end) :].sum() >= _LEAST_REST


def _suspect_pause(phrases: list[Segment], voiced: NDArray[np.bool_]) -> range | None:
    """A pause beside which some speech may have been left out."""
    pauses = [p for p in pauses_in(voiced, 0, len(voiced)) if p.start >= _KEPT_SILENCE]
    start = stop = 0
    for phrase in phrases:
        start, stop = stop, frame_at(phrase.end)
        frames = start + np.flatnonzero(voiced[start:stop])
        length = frames[-1] - frames[0] if len(frames) else 0
        usual = _SPARSE_BYTES_A_SECOND * length / FRAMES_A_SECOND
        if length >= _SPARSE_FRAMES and len(phrase.text.encode()) < usual:
            inner = [pause for pause in pauses if frames[0] < pause.start < frames[-1]]
            if inner:
                return max(inner, key=len)
    if not _gives_up(phrases, voiced):
        return None
    return max((p for p in pauses if stop - _END_ERROR < p.stop < stop), key=len, default=None)


def _quietest_near(decibels: NDArray[np.floating], seconds: float) -> int:
    """A model's times are some frames off, so a window starts at the best gap near one."""
    frame = min(frame_at(seconds), len(decibels) - 1)
    start = max(0, frame - 8)
    return start + int(_smoothed(decibels)[start : frame + 9].argmin())


def hear_all(
    blocks: Iterable[Samples],
    seconds: float,
    hear: Callable[[Window], Heard],
    advance: Callable[[float], None],
) -> Iterator[Segment]:
    """The phrases of some audio, heard in windows of at most `seconds`.

    `advance` is told how many seconds have been dealt with so far.
    """
    size, blocks = int(seconds * FRAMES_A_SECOND) * FRAME, iter(blocks)
    pending, done = np.zeros(0, np.float32), 0
    while len(pending := _topped_up(pending, blocks, size)):
        phrases, frames = _hear_one(pending[:size], len(pending) <= size, hear)
        yield from (phrase.later_by(done / SAMPLE_RATE) for phrase in phrases)
        done += min(frames * FRAME, len(pending))
        pending = pending[frames * FRAME :]
        advance(done / SAMPLE_RATE)


def _topped_up(pending: Samples, blocks: Iterator[Samples], size: int) -> Samples:
    """More than `size` samples, unless the audio ends first."""
    parts, count = [pending], len(pending)
    while count <= size and (block := next(blocks, None)) is not None:
        parts.append(block)
        count += len(block)
    return np.concatenate(parts)


def _hear_one(
    samples: Samples, is_last: bool, hear: Callable[[Window], Heard]
) -> tuple[list[Segment], int]:
    """The phrases at the start of some samples, and the number of frames that they account for."""
    voiced = voiced_frames(decibels := loudness(samples))
    if not voiced.any():  # A voice may be starting at the very end.
        return [], len(voiced) - _KEPT_SILENCE * (not is_last)
    if (onset := int(voiced.argmax())) > 3 * _KEPT_SILENCE:
        return [], onset - _KEPT_SILENCE
    stop, is_clean = (len(voiced), True) if is_last else _cut(voiced)
    while True:
        phrases, may_skip_speech, is_end_sure = hear(Window(samples[: stop * FRAME], voiced[:stop]))
        if not may_skip_speech or not (pause := _suspect_pause(phrases, voiced[:stop])):
            break
        stop, is_clean = _cut_in(pause), True
    if is_end_sure and _gives_up(phrases, voiced[:stop]):
        resume = _quietest_near(decibels[:stop], phrases[-1].end)
        if resume >= _KEPT_SILENCE:
            return phrases, resume
    if not is_clean and len(phrases) > 1:
        # The last second is the least sure, and a word may have been cut in it.
        kept = [p for p in phrases[:-1] if p.end < stop / FRAMES_A_SECOND - 1] or phrases[:1]
        resume = _quietest_near(decibels, (kept[-1].end + phrases[len(kept)].start) / 2)
        if resume >= FRAMES_A_SECOND:
            return kept, resume
    return phrases, stop
