"""How long work reports its progress. The command line draws it; the library only calls it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

Advance: TypeAlias = Callable[[int], None]
"""Called with the number of steps that were just done."""

Progress: TypeAlias = Callable[[str, int | None], AbstractContextManager[Advance]]
"""Opens a bar for one stage of the work, given its label and its total if that is known."""


def no_advance(steps: int) -> None:
    """The `Advance` that shows nothing."""


def no_progress(label: str, total: int | None) -> AbstractContextManager[Advance]:
    """The `Progress` that shows nothing."""
    return nullcontext(no_advance)
