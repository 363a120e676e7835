"""Results go to standard output; notes and progress go to standard error."""

import io
import json
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from beamstar._support.progress import Advance, no_advance
from beamstar.errors import BeamstarError

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
"""Control characters, and those that override the direction of the text after them."""


def set_up() -> None:
    """Write UTF-8 whatever the locale, and show the library's warnings and log as notes."""
    _replace_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: note(f"note: {message}")
    logger = logging.getLogger("beamstar")
    logger.setLevel(logging.INFO)
    logger.addHandler(_NoteHandler())
    logger.propagate = False


def _replace_closed_streams() -> None:
    """Python has None for a closed stream, and `print` would send notes to standard output."""
    if sys.stdin is None:  # Write-only, so that a read fails as it does on a closed stream.
        sys.stdin = os.fdopen(os.open(os.devnull, os.O_WRONLY))
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", errors="ignore")


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that a terminal does not obey them."""
    return _CONTROLS.sub(lambda found: _escaped(ord(found[0])), text)


def _escaped(code: int) -> str:
    return f"\\x{code:02x}" if code < 256 else f"\\u{code:04x}"


def shows_styles() -> bool:
    """Whether standard output is a terminal that may be sent bold and dim text."""
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def is_broken() -> bool:
    """Flush standard output and standard error, and say whether that failed."""
    try:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
    except OSError:
        return True
    return False


def note(message: str) -> None:
    """Tell the user something that is not a result."""
    print(printable(message), file=sys.stderr, flush=True)


def print_line(text: str, end: str = "\n") -> None:
    """Print one result at once, so that an interrupted run keeps it."""
    try:
        print(printable(text) if sys.stdout.isatty() else text, end=end, flush=True)
    except BrokenPipeError:  # The reader has what it wanted, as `head` has: end without a word.
        raise
    except OSError as error:
        raise BeamstarError(f"cannot write to standard output: {error.strerror}") from error


def print_json(record: Mapping[str, object]) -> None:
    """Print one line of JSON Lines."""
    print_line(json_line(record))


def json_line(record: Mapping[str, object]) -> str:
    line = json.dumps(record, ensure_ascii=False, allow_nan=False)
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Advance]:
    """Show a bar with the time left on a terminal. Yields the function that advances it."""
    if not sys.stderr.isatty():
        yield no_advance
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(printable(label), total=total)
        yield lambda steps: bar.advance(task, steps)
