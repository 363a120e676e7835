"""The flags that say how to read a command's files."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated

import typer

from beamstar.io.formats import FileFormat, FileOptions

_FLAGS = {
    "encoding": (
        str | None,
        "The encoding of text files that are not UTF-8, such as cp1252. Not for models.",
    ),
    "text_field": (str | None, "The column or JSON field that holds the texts."),
    "input_format": (
        FileFormat | None,
        "The format of the texts, whatever their file's name: lines, csv, tsv, json, jsonl, yaml, "
        "python, r, parquet or workbook.",
    ),
    "list_format": (FileFormat | None, "The same, for lists of words or phrases."),
}
_PARAMETERS = [
    inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[
            kind, typer.Option(help=text, metavar="NAME", rich_help_panel="Text files")
        ],
    )
    for name, (kind, text) in _FLAGS.items()
]


def with_file_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags. The command gets them as its parameter `file_options`."""

    @functools.wraps(command)
    def run(
        encoding: str | None,
        text_field: str | None,
        input_format: FileFormat | None,
        list_format: FileFormat | None,
        **arguments: object,
    ) -> None:
        options = FileOptions(encoding, text_field, input_format, list_format)
        command(file_options=options, **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "file_options"]
    run.__signature__ = inspect.Signature([*own, *_PARAMETERS])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in [*own, *_PARAMETERS]}
    return run
