"""What the user declared about a file: its format by its name or a flag, its encoding and field."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from beamstar._support.options import check_choice
from beamstar.errors import BeamstarWarning
from beamstar.io.files import FilePath, check_encoding, plain_suffix

FileFormat: TypeAlias = Literal[
    "lines", "csv", "tsv", "json", "jsonl", "yaml", "python", "r", "parquet", "workbook"
]

_SUFFIXES: dict[FileFormat, str] = {
    "csv": ".csv",
    "tsv": ".tsv",
    "json": ".json",
    "jsonl": ".jsonl .ndjson",
    "yaml": ".yaml .yml",
    "python": ".py",
    "r": ".r",
    "parquet": ".parquet .pq",
    "workbook": ".xlsx .xlsm .xlsb .xls .ods",
}
_FORMATS = {suffix: name for name, listed in _SUFFIXES.items() for suffix in listed.split()}
_MOST_NAMED = 20


@dataclass(frozen=True)
class FileOptions:
    """How to read a command's files. The defaults follow each file's name."""

    encoding: str | None = None
    """Of a file without a byte-order mark; by default, UTF-8."""
    text_field: str | None = None
    """The column or field that holds the texts. `none` is the input format `lines`."""
    input_format: FileFormat | None = None
    """The format of files of texts, bags and references."""
    list_format: FileFormat | None = None
    """The format of lists of words or phrases."""

    def __post_init__(self) -> None:
        check_encoding(self.encoding)
        for name in ("input_format", "list_format"):
            if (format := getattr(self, name)) is not None:
                check_choice(name, format, get_args(FileFormat))


BY_NAME = FileOptions()


def format_of(source: FilePath) -> FileFormat:
    """The format that a file's name declares. Any other name, and standard input, is `lines`."""
    return _FORMATS.get(plain_suffix(source), "lines")


def note(name: str, message: str) -> None:
    """Say how a file was read, where that leaves something out."""
    warnings.warn(f"{name}: {message}", BeamstarWarning, stacklevel=2)


def listed(things: Sequence[object]) -> str:
    """The first of some lines or fields, for a message."""
    more = len(things) - _MOST_NAMED
    shown = ", ".join(f"{thing!s:.100}" for thing in things[:_MOST_NAMED])
    return f"{shown} and {more:,} more" if more > 0 else shown
