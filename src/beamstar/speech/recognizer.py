"""The step in which speech models differ: from windows of audio to timed words."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from beamstar.search.result import Result
from beamstar.speech.transcript import Word
from beamstar.speech.windows import Window


class Recognition(NamedTuple):
    """What a model made of one window."""

    window: Window
    words: list[Word]
    """In order, with times from the window's first sample."""
    language: str | None = None
    result: Result | None = None
    """The search's n-best list and what it proved."""


class Recognizer(Protocol):
    """A model with its settings. It keeps nothing of a recording between calls."""

    window_seconds: float
    """The longest window that it takes."""
    batch_size: int
    """The most windows in one call. How windows are batched changes no result."""

    def recognize(
        self, windows: Sequence[Window], previous: Recognition | None
    ) -> list[Recognition]:
        """One for each window, or for each part of a window that it splits, in order.

        `previous` is the last of this recording that had words.
        """
        ...
