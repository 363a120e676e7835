"""The one reader of rows: CSV and its relatives, workbooks and Parquet."""

import csv
import io
import zipfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import islice
from types import ModuleType
from typing import TYPE_CHECKING, Literal, TypeAlias

from beamstar.errors import BeamstarError
from beamstar.io.files import MAX_LINE, FilePath, name_of, open_bytes

if TYPE_CHECKING:
    import pyarrow

Row: TypeAlias = tuple[int, list[str]]
"""The line on which a row starts, from 1, and its cells."""

SEPARATORS = ",;\t|"
TOP_ROWS = 20
"""A heading is one of the first so many rows."""

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def delimited_rows(lines: Iterable[str], separator: str, name: str) -> Iterator[Row]:
    """The rows of CSV that are not blank lines. A space after `separator` makes spaces padding.

    A broken quotation is an error. Tables with tabs or bars are often written without quoting, so
    there its marks are text.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    source, again, taken, number = iter(lines), deque[str](), list[str](), 1

    def feed() -> Iterator[str]:
        while (line := again.popleft() if again else next(source, None)) is not None:
            taken.append(line)
            yield f"{line}\n"

    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=separator[0], skipinitialspace=separator[-1] == " ", strict=True
            ):
                if taken[0].strip(" "):
                    yield number, cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error as error:
            if separator[0] not in "\t|":
                raise BeamstarError(
                    f"{name}, line {number}: a quotation mark opens a cell, and none closes it "
                    f"before the next {separator[0]!r} or line end ({error})"
                ) from error
        yield number, taken[0].split(separator[0])
        number += 1
        again.extendleft(reversed(taken[1:]))
        taken.clear()


def best_separator(
    lines: Sequence[str],
    score: Callable[[list[Row]], float],
    separators: Iterable[str] = SEPARATORS,
) -> str:
    """The separator under which a table's first `lines` score best; of equals, the first."""
    return max(separators, key=lambda separator: score(first_rows(lines, separator)))


def first_rows(lines: Sequence[str], separator: str) -> list[Row]:
    """The rows among which a heading may be, as far as they can be read."""
    rows: list[Row] = []
    with suppress(BeamstarError):
        rows.extend(islice(delimited_rows(lines, separator, ""), TOP_ROWS))
    return rows


def cell_text(value: object) -> str:
    """A typed cell as CSV would hold it."""
    if isinstance(value, float):
        return (
            "" if value != value else str(int(value)) if value.is_integer() else repr(float(value))
        )
    return "" if value is None else str(value)


def binary_format(path: FilePath) -> Literal["parquet", "workbook"] | None:
    """Which of these an index is by its content, if either. It must not be a pipe."""
    with open_bytes(path) as stream:
        head = stream.peek(8)
        if head.startswith(b"PK\x03\x04"):
            file = stream if stream.seekable() else io.BytesIO(stream.read())
            if zipfile.is_zipfile(file):
                names = zipfile.ZipFile(file).namelist()
                return "workbook" if _WORKBOOK_PARTS.intersection(names) else None
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    return "workbook" if head.startswith(b"\xd0\xcf\x11\xe0") else None


def read_sheets(path: FilePath) -> dict[str, list[Row]]:
    """The sheets of a workbook that are not empty, by name."""
    with _reading(path, "python_calamine", "workbook") as (calamine, data):
        book = calamine.CalamineWorkbook.from_filelike(data)
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=True)
            for name in book.sheet_names
        }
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
    with open_bytes(path) as stream:
        data = io.BytesIO(stream.read())
    try:
        yield library, data
    except Exception as error:  # Each library has its own, and lets the system's through.
        raise BeamstarError(f"{name_of(path)}: not a readable {what} ({error})") from error
