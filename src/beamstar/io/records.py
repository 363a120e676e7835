"""A file's records, in the format that was declared: lines, rows of a table, or JSON values.

Each line that is not blank becomes a record, or is named in a note, or the file is refused.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, tee
from typing import NamedTuple

from beamstar.errors import BeamstarError
from beamstar.io import tables, values
from beamstar.io.files import MAX_LINE, FilePath, name_of, read_lines
from beamstar.io.formats import FileFormat, listed, note
from beamstar.io.tables import Row

_LONGEST_VALUE = 2**28
_COMMENTS = ("#", "//", "```")
"""No JSON starts so."""
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_LITERAL = re.compile(rf"(?:{_STRING}|[\s\[\]{{}}(),:\d.eE+-]|[Tt]rue|[Ff]alse|null|None)*+")


class Cells(NamedTuple):
    """A row of several cells, in a table with no heading."""

    cells: list[str]
    separator: str


class FileRecord(NamedTuple):
    place: str
    """What a message calls it, such as `line 3`."""
    value: object
    """A line or a lone cell, `Cells`, a row by its heading, or a value as JSON has them."""


class FileRequest(NamedTuple):
    """What a view asks of a file."""

    format: FileFormat
    encoding: str | None
    flag: str
    """The flag that overrides the format."""
    is_heading: Callable[[str], bool]
    """Whether a cell names the column that is wanted."""
    unpack: Callable[[object, str], Sequence[object]]
    """The records in a file that is one value, given that value and the file's name."""
    is_line: Callable[[object], bool] = lambda _: False
    """Whether a file of one line that spells this value means the same in either format."""
    is_field_given: bool = False
    all_sheets: bool = False


def read_records(source: FilePath, request: FileRequest) -> Iterator[FileRecord]:
    """Text is streamed, except for a file that is one value."""
    name, format = name_of(source), request.format
    longest = _LONGEST_VALUE if format == "json" else MAX_LINE
    lines = read_lines(source, longest, encoding=request.encoding)
    if format == "lines" and request.is_field_given:  # Only records have fields.
        lines, ahead = tee(lines)
        first = next((line for line in map(str.strip, ahead) if _is_content(line)), "")
        del ahead  # Or else it keeps every line.
        format = "json" if first[:1] in ("{", "[") else "csv"
        if isinstance(record := literal(first), dict) and any(
            request.is_heading(str(key)) and isinstance(text, str) for key, text in record.items()
        ):
            format = "jsonl"  # It is a whole record, so a pipe's next line need not be waited for.
    if format == "lines":
        for number, line in enumerate(unambiguous(lines, name, request), 1):
            yield FileRecord(f"line {number}", line)
    elif format == "parquet":
        batches = tables.read_parquet(source).to_batches(1024)
        for number, row in enumerate(chain.from_iterable(b.to_pylist() for b in batches), 1):
            yield FileRecord(f"row {number}", row)
    elif format == "workbook":
        sheets = tables.read_sheets(source)
        if len(sheets) > 1 and not request.all_sheets:
            raise BeamstarError(f"{name} has {len(sheets)} sheets; save the one of texts alone")
        for sheet, rows in sheets.items():
            yield from _table(iter(rows), "", f"{name} ({sheet})", request)
    elif format in ("csv", "tsv"):
        yield from _delimited(lines, "," if format == "csv" else "\t", name, request)
    elif format in ("json", "jsonl"):
        yield from _json(lines, format == "jsonl", name, request)
    else:
        text = "\n".join(lines)
        is_yaml = format == "yaml"
        value = (
            values.parse_yaml(text, name)
            if is_yaml
            else values.parse_code(text, name, format == "r")
        )
        yield from _unpacked(value, name, request)


def unambiguous(lines: Iterable[str], name: str, request: FileRequest) -> Iterator[str]:
    """`lines`, unless together they spell one JSON or Python value.

    It reads ahead only while they still may, so that a pipe's lines come as they are written.
    """
    if not request.flag:
        yield from lines
        return
    lines, held, spelling, depth = iter(lines), list[str](), list[str](), 0
    for line in lines:
        held.append(line)
        text = line.strip()
        if not _is_content(text):
            continue
        if not (depth or (not spelling and text[0] in "[{")) or not _LITERAL.fullmatch(text):
            break
        spelling.append(text)
        bare = re.sub(_STRING, "", text)
        depth += sum(map(bare.count, "[{")) - sum(map(bare.count, "]}"))
        if len(spelling) == 1 and not depth and request.is_line(literal(text)):
            break
    else:
        if spelling and literal("\n".join(spelling)) is not None:
            raise BeamstarError(
                f"{name} is wholly one JSON or Python value, which its name does not say. Pass "
                f"{request.flag} json (or python) to read its entries, or {request.flag} lines "
                "to take each line as it is"
            )
    yield from chain(held, lines)


def _is_content(text: str) -> bool:
    return bool(text) and not text.startswith(_COMMENTS)


def literal(text: str) -> object:
    """The value that `text` spells in JSON or Python; None if it spells none."""
    for parse in (values.parse_json, values.parse_code):
        with suppress(BeamstarError):
            return parse(text, "")
    return None


def _unpacked(value: object, name: str, request: FileRequest) -> Iterator[FileRecord]:
    values.check_depth(value, name)
    for number, item in enumerate(request.unpack(value, name), 1):
        yield FileRecord(f"item {number}", item)


def _json(
    lines: Iterator[str], is_jsonl: bool, name: str, request: FileRequest
) -> Iterator[FileRecord]:
    comments = []

    def content() -> Iterator[tuple[int, str]]:
        for number, line in enumerate(lines, 1):
            if line.lstrip().startswith(_COMMENTS):
                comments.append(f"line {number} {line.strip()!r}")
            elif line.strip():
                yield number, line

    numbered = content()
    if not is_jsonl:  # Many tools give JSON Lines the name `.json`.
        top = list(islice(numbered, 2))
        is_jsonl = not top or (len(top) == 2 and literal(top[0][1]) is not None)
        numbered = chain(top, numbered)
    if is_jsonl:
        for number, line in numbered:
            yield FileRecord(f"line {number}", values.parse_json(line, name, number))
    else:
        whole = dict(numbered)
        text = "\n".join(whole.get(number, "") for number in range(1, max(whole) + 1))
        yield from _unpacked(values.parse_json(text, name), name, request)
    if comments:
        note(name, f"skipped as comments: {listed(comments)}")


def _delimited(
    lines: Iterator[str], usual: str, name: str, request: FileRequest
) -> Iterator[FileRecord]:
    """Another separator than the `usual` one must give a heading, or rows of equal length."""
    top = list(islice(lines, 5 * tables.TOP_ROWS))

    def score(rows: list[Row]) -> float:
        if (start := _heading_at(rows, request)) is not None:
            return 1 + len(rows[start][1])
        return len({len(cells) for _, cells in rows}) == 1 and len(rows[0][1]) > 1

    if top and (stated := re.fullmatch(r'"?sep=(.)"?', top[0])):  # As Excel reads it.
        separator, top[0] = stated[1], ""
        note(name, f"line 1, {stated[0]!r}, names the separator")
    else:
        separator = tables.best_separator(top, score, usual + tables.SEPARATORS)
        rows = tables.first_rows(top, separator)
        start = _heading_at(rows, request)
        if start is not None and any(cell[:1] == " " for cell in rows[start][1][1:]):
            separator += " "
        elif start is None and separator != usual:
            note(name, f"it has no heading, and {separator[0]!r} separates its cells")
    rest = tables.delimited_rows(chain(top, lines), separator, name)
    return _table(rest, separator, name, request)


def _filled(cells: Iterable[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _heading_at(rows: Sequence[Row], request: FileRequest) -> int | None:
    """The first row that names the column. A title above it must have fewer cells filled."""
    found, widest = None, 0
    for place, (_, cells) in enumerate(rows):
        width = len(_filled(cells))
        is_named = any(request.is_heading(cell.strip()) for cell in cells)
        if request.is_field_given and is_named:
            return place
        below = [len(row) for _, row in rows[place + 1 :] if _filled(row)]
        if is_named and width > widest and (not widest or max(below, default=0) >= width):
            if width > 1 or len(cells) == 1:
                return place
            found = place  # Unless it turns out to be a title.
        widest = max(widest, width)
    if found is None and len(rows) > 1 and all(len(cells) == 2 for _, cells in rows):
        numbers = [cells[0] for _, cells in rows]  # pandas and R number the rows so.
        if any(numbers == ["", *map(str, range(n, n + len(rows) - 1))] for n in (0, 1)):
            return 0
    return found


def _table(
    rows: Iterator[Row], separator: str, name: str, request: FileRequest
) -> Iterator[FileRecord]:
    top = list(islice(rows, tables.TOP_ROWS))
    start = _heading_at(top, request)
    if start is None:
        yield from _without_heading(chain(top, rows), separator, name, request)
        return
    number, heading = top[start][0], [cell.strip() for cell in top[start][1]]
    titles = [
        f"line {n} {' '.join(_filled(cells))!r}" for n, cells in top[:start] if _filled(cells)
    ]
    skipped = f"; skipped above it: {listed(titles)}" if titles else ""
    note(name, f"line {number} is the heading ({listed(_filled(heading))}){skipped}")
    if twice := [cell for cell in heading if request.is_heading(cell) and heading.count(cell) > 1]:
        raise BeamstarError(f"{name}, line {number}: two columns are named {twice[0]!r}")
    repeats, unnamed = [], []
    for number, cells in chain(top[start + 1 :], rows):
        if len(heading) == 1:  # A separator that was not quoted can only be the text's own.
            cells = [separator.join(cells)]
        elif not _filled(cells):
            continue
        elif [cell.strip() for cell in cells] == heading:
            repeats.append(number)
            continue
        elif _filled(cells[len(heading) :]):
            raise BeamstarError(
                f"{name}, line {number}: the row has {len(cells)} cells, and the heading "
                f"{len(heading)}; put a cell that holds {separator[0]!r} in double quotes"
            )
        if "" in heading and any(
            cell.strip() and not title and (column or not cell.isdecimal())  # pandas numbers rows.
            for column, (title, cell) in enumerate(zip(heading, cells, strict=False))
        ):
            unnamed.append(number)
        row = dict(zip(heading, chain(cells, [""] * len(heading)), strict=False))
        yield FileRecord(f"line {number}", row)
    if unnamed:
        note(name, f"left out the cells under an empty heading, on line {listed(unnamed)}")
    if repeats:
        note(name, f"skipped the heading where it is repeated, on line {listed(repeats)}")


def _without_heading(
    rows: Iterable[Row], separator: str, name: str, request: FileRequest
) -> Iterator[FileRecord]:
    for number, cells in rows:
        filled = _filled(cells)
        if len(cells) == 1 or len(filled) == 1:
            cell = filled[0] if filled else cells[0]
            if number <= tables.TOP_ROWS and request.is_heading(cell.strip()):
                note(name, f"line {number}, {cell!r}, is read as an entry and not as a heading")
            yield FileRecord(f"line {number}", cell)
        elif filled:
            yield FileRecord(f"line {number}", Cells(cells, separator))
