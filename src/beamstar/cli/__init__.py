"""The command line. Each command's module parses, calls the library and prints.

Those modules import the library inside their functions, so that `--help` is quick and no command
pays for another's imports.
"""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Annotated, NoReturn

import typer

import beamstar
from beamstar.cli import output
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


for _name in ("recover", "evaluate", "audit", "decode", "diagnose", "tune", "lm"):
    if find_spec(f"beamstar.cli.{_name}"):
        import_module(f"beamstar.cli.{_name}").register(app)


def main() -> NoReturn:
    """Run the command line. Bad input ends with status 2, and Ctrl-C with 130."""
    output.set_up()
    try:
        app(prog_name="beamstar")
    except BeamstarError as error:
        output.note(f"error: {error}")
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == 130:  # Do not wait for a thread that is compiling or reading a pipe.
            sys.stdout.flush()
            os._exit(130)
        raise
    sys.exit(0)
