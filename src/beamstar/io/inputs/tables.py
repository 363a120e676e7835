"""The rows of a CSV file, a workbook or a Parquet file, as text."""

import csv
import io
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Literal, TypeAlias

from beamstar.errors import BeamstarError
from beamstar.io.files import MAX_LINE, FilePath, name_of, open_bytes, seekable

if TYPE_CHECKING:
    import pyarrow

Row: TypeAlias = tuple[int, list[str]]
"""A row's number, from 1, and its cells."""

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def binary_format(path: FilePath) -> Literal["parquet", "workbook"] | None:
    """Which of these a file is, if either. It must not be a pipe."""
    with open_bytes(path) as stream:
        head = stream.peek(8)
        if head.startswith(b"PK\x03\x04"):
            with seekable(stream) as file:
                if zipfile.is_zipfile(file):
                    names = zipfile.ZipFile(file).namelist()
                    return "workbook" if _WORKBOOK_PARTS.intersection(names) else None
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    return "workbook" if head.startswith(b"\xd0\xcf\x11\xe0") else None


def delimited_rows(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Row]:
    """The rows of CSV that are not blank lines."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if len(cells) > 1 or (cells and cells[0].strip()):
                yield reader.line_num, cells
    except csv.Error as error:
        raise BeamstarError(f"{name}, line {reader.line_num}: {error}") from error


def cell_text(value: object) -> str:
    """A typed cell as CSV would hold it."""
    if isinstance(value, float):
        return (
            "" if value != value else str(int(value)) if value.is_integer() else repr(float(value))
        )
    return "" if value is None else str(value)


def read_sheets(path: FilePath) -> dict[str, list[Row]]:
    """The sheets of a workbook that are not empty, by name."""
    with _reading(path, "python_calamine", "workbook") as (calamine, data):
        book = calamine.CalamineWorkbook.from_filelike(data)
        sheets = {name: book.get_sheet_by_name(name).to_python() for name in book.sheet_names}
    return {
        name: [(number, list(map(cell_text, row))) for number, row in enumerate(rows, 1)]
        for name, rows in sheets.items()
        if rows
    }


def read_parquet(path: FilePath) -> "pyarrow.Table":
    with _reading(path, "pyarrow.parquet", "Parquet file") as (parquet, data):
        return parquet.ParquetFile(data).read(use_threads=False)


@contextmanager
def _reading(path: FilePath, module: str, what: str) -> Iterator[tuple[ModuleType, io.BytesIO]]:
    try:
        library = import_module(module)
    except ImportError as error:
        raise BeamstarError(
            f"{name_of(path)}: a {what} needs the extra beamstar[tables]: in beamstar's folder, "
            "run pip install '.[tables]'"
        ) from error
    with open_bytes(path) as stream, seekable(stream) as file:
        data = io.BytesIO(file.read())
    try:
        yield library, data
    except Exception as error:  # Each library has its own, and lets the system's through.
        raise BeamstarError(f"{name_of(path)}: not a readable {what} ({error})") from error
