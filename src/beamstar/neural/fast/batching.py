"""Merges the calls that threads make to one engine at once, so that they share a forward pass.

A search calls the engine once for each step. After a pass, its threads come back one by one, and if
the first ran at once, the weights would be read for it alone. So a pass waits for the threads of
the pass before, for at most the time that they could save: that of the quickest pass so far.

The engine's rows do not depend on each other, so timing decides only the speed.
"""

import math
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.prefix_tree import PrefixNode

_POLL_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait that has no time limit.


class Scores(NamedTuple):
    """What makes a `PeakedTable`, with a row for each prefix."""

    logits: NDArray[np.float32]
    shift: NDArray[np.float64]
    peaks: NDArray[np.float32]


ForwardPass: TypeAlias = Callable[[Sequence[PrefixNode]], Scores]


@dataclass(eq=False)
class _WaitingCall:
    thread: threading.Thread
    prefixes: Sequence[PrefixNode]
    scores: Scores | None = None
    alone: bool = False
    """It was in a pass that failed. Run by itself, it shows whether the error was its own."""


class Batcher:
    """One of the calling threads runs each pass, and the others wait for their rows."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[_WaitingCall] = []
        self._running: _WaitingCall | None = None  # the call whose thread is running a pass
        self._expected: set[threading.Thread] = set()  # in the last pass, and not yet back
        self._last_seen = 0.0  # when that pass ended, or one of its threads came back
        self._quickest = math.inf

    def run(self, prefixes: Sequence[PrefixNode], forward: ForwardPass) -> Scores:
        call = _WaitingCall(threading.current_thread(), prefixes)
        try:
            self._join(call)
            while batch := self._wait(call):
                self._serve(batch, forward)
            assert call.scores
            return call.scores
        finally:
            with self._changed:
                if call in self._waiting:  # It failed, or was interrupted.
                    self._waiting.remove(call)
                    self._changed.notify_all()
                if self._running is call:
                    self._running = None
                    self._changed.notify_all()

    def _join(self, call: _WaitingCall) -> None:
        with self._changed:
            self._waiting.append(call)
            if call.thread in self._expected:
                self._expected.remove(call.thread)
                self._last_seen = time.monotonic()

    def _wait(self, call: _WaitingCall) -> list[_WaitingCall]:
        """The calls that this thread is to run, or none once another has run its own."""
        with self._changed:
            while call.scores is None:
                left = self._last_seen + self._quickest - time.monotonic() if self._expected else 0
                if self._running or left > 0:
                    self._changed.wait(_POLL_SECONDS if self._running else min(left, _POLL_SECONDS))
                    continue
                batch = [call] if call.alone else [c for c in self._waiting if not c.alone]
                # Signals are raised in the main thread, so it never runs the rows of others.
                if len(batch) == 1 or call.thread is not threading.main_thread():
                    self._running = call
                    return batch
                self._changed.notify_all()
                self._changed.wait(_POLL_SECONDS)
        return []

    def _serve(self, batch: list[_WaitingCall], forward: ForwardPass) -> None:
        began, scores = time.monotonic(), None
        try:
            scores = forward([prefix for call in batch for prefix in call.prefixes])
        except Exception:
            if len(batch) == 1:
                raise
        with self._changed:
            first = 0
            for call in batch:
                rows = slice(first, first := first + len(call.prefixes))
                if scores is None:
                    call.alone = True
                else:
                    call.scores = Scores(
                        scores.logits[rows], scores.shift[rows], scores.peaks[rows]
                    )
            if scores is not None:
                self._last_seen = time.monotonic()
                self._quickest = min(self._quickest, self._last_seen - began)
                self._expected = {call.thread for call in batch}
                self._waiting = [call for call in self._waiting if call.scores is None]
            self._running = None
            self._changed.notify_all()
