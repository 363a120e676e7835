"""The command line. Each command's module parses, calls the library and prints.

Those modules import the library inside their functions, so that `--help` is quick and no command
pays for another's imports.
"""

import gc
import os
import sys
import threading
from contextlib import suppress
from typing import Annotated, Any, NoReturn

import typer

import beamstar
from beamstar._support.parallel import THREAD_NAME
from beamstar.cli import audit, decode, diagnose, evaluate, fit_length, lm, output, recover, tune
from beamstar.errors import BeamstarError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"beamstar {beamstar.__version__}")
        raise typer.Exit


@app.callback()
def _beamstar(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find the most probable sequence under a language model, and say how sure that is."""


for _command in (recover, evaluate, fit_length, audit, decode, diagnose, tune, lm):
    _command.register(app)


def main() -> NoReturn:
    """Run the command line. Bad input ends with status 2, and Ctrl-C with 130."""
    gc.set_threshold(50_000)  # Importing Numba makes many objects and no garbage.
    output.set_up()
    status: Any = 0
    try:
        app(prog_name="beamstar")
    except BeamstarError as error:
        output.note(f"error: {error}")
        status = 2
    except MemoryError:
        output.note("error: out of memory")
        status = 2
    except SystemExit as stop:
        status = stop.code
    if status and any(thread.name == THREAD_NAME for thread in threading.enumerate()):
        # A worker may be compiling or reading a pipe, and Python cannot shut down around that.
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
    gc.freeze()  # Spares the exit a last collection.
    sys.exit(status)
