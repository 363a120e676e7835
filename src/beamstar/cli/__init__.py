"""The command line. Each command's module parses, calls the library and prints.

Those modules import the library inside their functions, so that `--help` is quick. A run imports
only its own command's module.
"""

import gc
import os
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import Annotated, NoReturn

import typer

import beamstar
from beamstar._support.parallel import THREAD_NAME
from beamstar.cli import output
from beamstar.errors import BeamstarError

_COMMANDS = (
    "recover",
    "evaluate",
    "fit-length",
    "audit",
    "decode",
    "rank",
    "catalogue",
    "diagnose",
    "tune",
    "transcribe",
    "align",
    "lm",
    "compile",
)


def _print_version(asked: bool) -> None:
    if asked:
        output.print_line(f"beamstar {beamstar.__version__}")
        raise typer.Exit


def _beamstar(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find the most probable sequence under a language model, and say how sure that is."""


def _app_of(commands: Iterable[str]) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, callback=_beamstar)
    for command in commands:
        import_module(f"{__name__}.{command.replace('-', '_')}").register(app)
    return app


def __getattr__(name: str) -> typer.Typer:
    """`app` has every command."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _app_of(_COMMANDS)


def main() -> NoReturn:
    """Run the command line. Bad input or a failed write ends with status 2, and Ctrl-C with 130."""
    gc.set_threshold(50_000)  # Importing Numba makes many objects and no garbage.
    output.set_up()
    try:
        status = _run()
    except (BeamstarError, MemoryError, OSError) as error:
        with suppress(OSError):
            output.note(f"error: {_cause_of(error)}")
        status = 2
    if status and (output.is_broken() or any(t.name == THREAD_NAME for t in threading.enumerate())):
        # Python would try the write again as it shuts down. Nor can it shut down around a worker
        # that is compiling, or reading a pipe.
        os._exit(status)
    gc.freeze()  # Spares the exit a last collection.
    sys.exit(status)


def _run() -> int:
    if sys.stdout is None:
        raise BeamstarError("cannot write to standard output: it is closed")
    named = [command for command in _COMMANDS if command in sys.argv[1:2]]
    try:
        _app_of(named or _COMMANDS)(prog_name="beamstar")
    except SystemExit as stop:
        if stop.code:
            return int(stop.code)
    sys.stdout.flush()
    return 0


def _cause_of(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    if not isinstance(error, OSError):
        return str(error)
    return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
