"""`--encoding` and `--text-field`, which every command that reads text takes."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated

import typer

from beamstar.io.files import text_settings

_READS_NO_TEXT = ("info",)
_HELP = {
    "encoding": "The encoding of text files that are not UTF-8, such as cp1252. Not for models.",
    "text_field": "The column or JSON field that holds the texts; none reads lines as they are.",
}
_PARAMETERS = [
    inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[
            str | None, typer.Option(help=text, metavar="NAME", rich_help_panel="Text files")
        ],
    )
    for name, text in _HELP.items()
]


def add_text_flags(app: typer.Typer) -> None:
    """Give the flags to each command of `app`. The readers in `_support` obey them."""
    for group in app.registered_groups:
        if group.typer_instance is not None:
            add_text_flags(group.typer_instance)
    for command in app.registered_commands:
        if command.callback is not None and command.callback.__name__ not in _READS_NO_TEXT:
            command.callback = _with_text_flags(command.callback)


def _with_text_flags(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(encoding: str | None, text_field: str | None, **arguments: object) -> None:
        with text_settings(encoding, text_field):
            command(**arguments)

    parameters = [*inspect.signature(command).parameters.values(), *_PARAMETERS]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
