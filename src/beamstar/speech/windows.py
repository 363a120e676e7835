"""Cutting audio of any length into windows that a model can take.

A window is a selection of the recording's frames: those in or near speech, in order. Longer
silence and music are left out, so a model spends nothing on them and can write nothing there.

    audio      ....sentence..sentence..............music.......sentence...sentence.....
    windows       [sentence..sentence.                        .sentence.][.sentence.]

Each frame of speech belongs to exactly one window, so no word is lost or doubled at a cut.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from beamstar.speech.audio import SAMPLE_RATE, Samples
from beamstar.speech.timed_text import Word
from beamstar.speech.voice import FRAME, VoiceDetector

FRAME_SECONDS = FRAME / SAMPLE_RATE

# Silero's own settings: speech starts at the first probability, ends under the second, and lasts
# at least so many frames, a quarter of a second.
_SPEECH, _SILENCE, _SHORTEST = 0.5, 0.35, 8
_MARGIN = 16
"""Frames that are kept on each side of speech: half a second, for soft starts and ends."""
_PAUSE = 7
"""The fewest frames in a pause. The silence of a stop consonant is shorter."""
_LIVE_DELAY = 32
"""Frames by which a pause must have passed before live audio is cut at it."""
_PROBE_EVERY, _PROBED = 48, 160
"""How often live speech with no pause is searched for a new sentence, and how far back."""


@dataclass(frozen=True, eq=False)
class Window:
    """What a model takes at once. Each array but `samples` has an entry for each frame."""

    samples: Samples
    frames: NDArray[np.int64]  # its number in the recording
    voice: NDArray[np.float32]  # the probability of speech
    is_speech: NDArray[np.bool_]

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def span(self) -> tuple[float, float]:
        """Where it starts and ends in the recording, in seconds."""
        start, end = self.frames[0], self.frames[-1] + 1 - -len(self.samples) % FRAME / FRAME
        return round(float(start) * FRAME_SECONDS, 3), round(float(end) * FRAME_SECONDS, 3)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, part: slice) -> Self:
        start, stop, _ = part.indices(len(self))
        samples = self.samples[start * FRAME : stop * FRAME]
        return type(self)(samples, self.frames[part], self.voice[part], self.is_speech[part])

    def utterances(self) -> list[range]:
        """The frames of each stretch of speech between pauses."""
        speech = np.flatnonzero(self.is_speech)
        runs = np.split(speech, 1 + np.flatnonzero(np.diff(self.frames[speech]) > _PAUSE))
        return [range(run[0], run[-1] + 1) for run in runs if len(run)]

    def pauses(self) -> list[int]:
        """The best frame for a cut between each utterance and the next."""
        quiet, pairs = self.quiet(), pairwise(self.utterances())
        return [a.stop + int(quiet[a.stop : b.start + 1].argmax()) for a, b in pairs]

    def halves(self) -> tuple[Self, Self] | None:
        """Two windows that replace this one, or None if it holds under two seconds of speech."""
        speech = np.flatnonzero(self.is_speech)
        if len(speech) * FRAME_SECONDS < 2:
            return None
        first, stop = speech[len(speech) // 4], speech[len(speech) * 3 // 4]
        # Of equal pauses, the one nearest to the middle wins.
        cut = first + int((self.quiet()[first:stop] + np.bartlett(stop - first)).argmax())
        return self[:cut], self[cut:]

    def quiet(self) -> NDArray[np.float64]:
        """How good a place each frame is for a cut: best in the middle of a long pause."""
        weights = np.bartlett(2 * _MARGIN + 1)
        return np.convolve(np.pad(1 - self.voice, _MARGIN, "edge"), weights, "valid")

    def softest(self, start: int, stop: int) -> int:
        """The frame in a range that has the least energy: the place for a cut inside speech."""
        return min(range(start, stop), key=lambda at: np.square(self[at : at + 1].samples).sum())

    def place(self, word: Word) -> Word:
        """A word with its times in the recording. If it spans a pause, it keeps the longer side."""
        first = min(max(int(word.start / FRAME_SECONDS), 0), len(self) - 1)
        stop = min(max(int(np.ceil(word.end / FRAME_SECONDS - 1e-6)), first + 1), len(self))
        runs = self[first:stop].utterances() or self[first:stop]._unbroken()
        run = max(runs, key=len)
        low, high = (first + run.start) * FRAME_SECONDS, (first + run.stop) * FRAME_SECONDS
        start, end = (min(max(time, low), high, self.seconds) for time in (word.start, word.end))
        shift = int(self.frames[first + run.start] - first - run.start) * FRAME_SECONDS
        return replace(word, start=round(start + shift, 3), end=round(end + shift, 3))

    def _unbroken(self) -> list[range]:
        edges = [0, *(1 + np.flatnonzero(np.diff(self.frames) > 1)).tolist(), len(self)]
        return list(map(range, edges, edges[1:]))


def _joined(first: Window, second: Window) -> Window:
    pairs = zip(vars(first).values(), vars(second).values(), strict=True)
    return Window(*map(np.concatenate, pairs))


_EMPTY = Window(*(np.zeros(0, kind) for kind in (np.float32, np.int64, np.float32, np.bool_)))  # type: ignore[arg-type]


class WindowCutter:
    """Takes the samples of one recording, in blocks of any size, and gives its windows."""

    def __init__(self, seconds: float) -> None:
        self._size = int(seconds / FRAME_SECONDS)
        self._detector, self._frames, self._last_speech = VoiceDetector(), 0, -2 * _MARGIN
        self._is_in_speech, self._last_probe = False, 0
        self._unread = _EMPTY.samples  # less than a frame
        self._unconfirmed = _EMPTY  # from the start of a sound that may yet last long enough
        self._undecided = _EMPTY  # silence that is kept if speech follows soon
        self._kept = _EMPTY

    def add(self, samples: Samples) -> Iterator[Window]:
        """The windows that these samples fill."""
        samples = np.concatenate([self._unread, samples])
        whole = len(samples) // FRAME * FRAME
        self._unread = samples[whole:]
        self._keep(self._detect(samples[:whole]), is_last=False)
        return self._full_windows()

    def flush(self, sentence_start: Callable[[Window], float | None]) -> Iterator[Window]:
        """For live audio: the speech so far, up to its last pause, though it fills no window.

        With no pause, it is cut at `sentence_start`: the time in the recording at which a window's
        last sentence starts, if another ends before it.
        """
        utterances = self._kept.utterances()
        ends = [self._kept.frames[each.stop - 1] + 1 for each in utterances]
        if ends and ends[-1] + _LIVE_DELAY <= self._frames:
            yield from self._cut(len(self._kept))
        elif len(ends) > 1 and ends[0] + _LIVE_DELAY <= self._frames:
            yield from self._cut(self._kept.pauses()[-1])
        elif ends and ends[-1] - _PROBE_EVERY >= max(
            self._kept.frames[utterances[0].start], self._last_probe
        ):
            self._last_probe = ends[-1]
            if (start := sentence_start(self._kept[-_PROBED:])) is not None:
                at = int(self._kept.frames.searchsorted(start / FRAME_SECONDS))
                yield from self._cut(self._kept.softest(max(at - _PAUSE, 0), at + 1))

    def finish(self) -> Iterator[Window]:
        """The rest, once the recording has ended."""
        self._keep(self._detect(self._unread), is_last=True)
        yield from self._full_windows()
        yield from self._cut(len(self._kept))

    def _detect(self, samples: Samples) -> Window:
        voice = self._detector(np.pad(samples, (0, -len(samples) % FRAME)))
        frames, is_speech = self._frames + np.arange(len(voice)), np.zeros(len(voice), np.bool_)
        for at, probability in enumerate(voice.tolist()):
            least = _SILENCE if self._is_in_speech else _SPEECH
            is_speech[at] = self._is_in_speech = probability >= least
        self._frames += len(voice)
        return Window(samples, frames, voice, is_speech)

    def _confirm(self, new: Window, is_last: bool) -> Window:
        """The frames whose kind is now known. An utterance that is too short is no speech."""
        new = _joined(self._unconfirmed, new)
        known = len(new)
        for each in new.utterances():
            if len(each) >= _SHORTEST or new.frames[each.start] - self._last_speech <= _PAUSE:
                self._last_speech = int(new.frames[each.stop - 1])
            elif each.stop + _PAUSE > len(new) and not is_last:
                known = each.start
            else:
                new.is_speech[each] = False
        self._unconfirmed = new[known:]
        return new[:known]

    def _keep(self, new: Window, is_last: bool) -> None:
        before = self._last_speech
        if not len(new := _joined(self._undecided, self._confirm(new, is_last))):
            return
        near = np.convolve(new.is_speech, np.ones(2 * _MARGIN + 1))[_MARGIN:-_MARGIN] > 0
        near |= new.frames <= before + _MARGIN
        decided = max(len(new) - _MARGIN, int(np.flatnonzero(near).max(initial=-1)) + 1)
        self._undecided = new[decided:]
        taken = new.samples[np.repeat(near, FRAME)[: len(new.samples)]]
        kept = Window(taken, new.frames[near], new.voice[near], new.is_speech[near])
        self._kept = _joined(self._kept, kept)

    def _full_windows(self) -> Iterator[Window]:
        while len(self._kept) > self._size:
            # A longer pause is likelier to end a sentence, and a later one saves work.
            quiet, first = self._kept[: self._size + 1].quiet(), self._size // 3
            yield from self._cut(first + int((quiet * np.arange(len(quiet)))[first:].argmax()))

    def _cut(self, count: int) -> Iterator[Window]:
        window, self._kept = self._kept[:count], self._kept[count:]
        if window.is_speech.any():
            yield window
