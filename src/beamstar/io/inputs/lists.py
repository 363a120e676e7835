"""Files that list words or phrases, such as stop words and terms to watch."""

import os
import re

from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, name_of, read_lines, read_text
from beamstar.io.inputs import tables
from beamstar.io.inputs.literals import opens_literal, parse_literal
from beamstar.io.inputs.texts import plain_suffix

_HEADING = re.compile(
    r"(?i)(stop|watch)?[ _-]?(word|term|token|phrase|name|text|label|choice)s?|x|v1|0"
)
_BULLET = re.compile(r"\s*[-*•]\s+(\S.*)")


def read_list(path: FilePath) -> list[str]:
    """The entries of a structured list, or else the lines that are not blank."""
    entries = read_structured_list(path) if os.path.isfile(path) else None
    return list(filter(None, map(str.strip, read_lines(path) if entries is None else entries)))


def read_structured_list(path: FilePath) -> list[str] | None:
    """The entries of JSON, JSON Lines, a Python or R list, a YAML list, or a table's column.

    None for any other text.
    """
    name = name_of(path)
    if format := tables.binary_format(path):
        if format == "parquet":
            return _entries(tables.read_parquet(path).to_pylist(), name)
        sheets = tables.read_sheets(path).values()
        return [entry for rows in sheets for entry in _column([c for _, c in rows], name) or ()]
    lines = [line for line in read_text(path, 2**28).splitlines() if line.strip()]
    lines = [line for line in lines if not line.lstrip().startswith(("# ", "//", "```", "---"))]
    if not lines:
        return None
    if opens_literal(lines[0]) and len(lines[0].strip()) + len(lines) > 2:
        values = [parse_literal("\n".join(lines))]
        if values == [None]:
            values = list(map(parse_literal, lines))
        if None not in values:
            return _entries(values, name)
        if len(lines[0].strip()) > 1 or lines[1].lstrip()[0] in "\"'{":
            raise BeamstarError(f"{name}: this starts as a JSON or Python list, but is not valid")
    body = lines[1:] if lines[0].rstrip().endswith(":") else lines
    if body and all(bullets := list(map(_BULLET.fullmatch, body))):
        return [_unquoted(bullet[1]) for bullet in bullets if bullet]
    if all(re.fullmatch(r'\s*"[^"]*",?\s*', line) for line in lines):
        return _column([[_unquoted(line.strip().rstrip(","))] for line in lines], name, True)
    delimiter = max(",;\t", key=lambda mark: min(line.count(mark) for line in lines))
    is_csv = plain_suffix(path) in (".csv", ".tsv")
    if is_csv or all(delimiter in line for line in lines):
        rows = [cells for _, cells in tables.delimited_rows(lines, delimiter, name)]
        return _column(rows, name, is_csv)
    return None


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "\"'" else text


def _column(rows: list[list[str]], name: str, is_table: bool = True) -> list[str] | None:
    """The column whose heading says so, or the only one that is not numbers."""
    for start, cells in enumerate(rows[:20]):
        named = [place for place, cell in enumerate(cells) if _HEADING.fullmatch(cell.strip())]
        is_first = all(sum(map(bool, row)) < len(cells) for row in rows[:start])
        if len(named) == 1 and is_first and len(rows) > 1 and (cells[0] != "0" or len(cells) == 1):
            body = rows[start + 1 :]
            return [row[named[0]] for row in body if len(row) > named[0] and row != cells]
    filled = [[cell for cell in row if cell.strip()] for row in rows]
    texts = [[cell for cell in row if not cell.strip().isdigit()] or row[-1:] for row in filled]
    if is_table or all(len(row) == 1 for row in texts):
        return [cell for row in texts for cell in row]
    return None


def _entries(value: object, name: str) -> list[str]:
    if isinstance(value, list | tuple):
        is_counted = len(value) == 2 and isinstance(value[1], int | float)
        return [
            entry for item in value[: 1 if is_counted else None] for entry in _entries(item, name)
        ]
    if not isinstance(value, dict):
        return [tables.cell_text(value)]
    named = [v for key, v in value.items() if _HEADING.fullmatch(str(key)) and str(key) != "0"]
    nested = [item for item in value.values() if isinstance(item, list | dict)]
    texts = [item for item in value.values() if isinstance(item, str)]
    if not nested and not texts:  # Words with their counts, or a set.
        return list(map(str, value))
    if len(named) == 1 or len(nested) == 1:
        return _entries(named[0] if len(named) == 1 else nested[0], name)
    if not nested and (len(texts) == 1 or all(str(key).isdigit() for key in value)):
        return texts
    raise BeamstarError(
        f"{name} holds several lists or fields ({', '.join(map(str, value)):.80}); keep only one"
    )
