"""Lists of phrases in which some have a weight, such as names to boost.

    Catelyn, 12            phrase,weight          {"Catelyn": 12, "New Zealand": null}
    New Zealand            Catelyn,12

A table with a heading has weights only in a column that says so: counts and ids are not weights.
"""

import os
import re
from collections.abc import Iterator, Sequence

from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, name_of, read_lines
from beamstar.io.inputs import tables
from beamstar.io.inputs.lists import read_list
from beamstar.io.inputs.literals import opens_literal, parse_literal

_PHRASE_HEADING = re.compile(r"(?i)((hot|key)[ _-]?)?(word|term|phrase|name|text)s?")
_WEIGHT_HEADING = re.compile(r"(?i)(boost[ _-]?)?weights?|boosts?")
_NUMBER = r"[-+−]?(?:(?:0|[1-9]\d*)(?:[.,]\d+)?|\.\d+)"
_WEIGHTED_LINE = re.compile(  # Not `John 3:16`, nor `1,500`.
    rf"(.*?[^\W\d].*?)\s*(?:[\t,;=]|(?<!\d):|:\s)\s*(\"?)({_NUMBER})\2"
)
_REMARKS = ("# ", "```", "---")
_TITLE_ROWS = 20


def read_weighted_list(path: FilePath, most: float) -> dict[str, float | None]:
    """Each entry of a list, and its weight from 0 to `most`, or None if it has none."""
    name, is_file = name_of(path), os.path.isfile(path)  # A pipe can be read only once.
    pairs = _pairs(_rows(path, name, is_file))
    if is_file and not any(weight for _, weight in pairs):
        return {s.strip('"'): None for s in read_list(path) if not s.startswith(_REMARKS)}
    return {phrase: _weight(weight, phrase, name, most) for phrase, weight in pairs}


def _rows(path: FilePath, name: str, is_file: bool) -> list[list[str]]:
    format = tables.binary_format(path) if is_file else None
    if format == "parquet":
        return list(_value_rows(tables.read_parquet(path).to_pylist()))
    if format == "workbook":
        return [cells for rows in tables.read_sheets(path).values() for _, cells in rows]
    return _text_rows(list(read_lines(path, 2**28)), name)


def _text_rows(lines: list[str], name: str) -> list[list[str]]:
    lines = [s for line in lines if (s := line.strip(" ")).strip() and not s.startswith(_REMARKS)]
    if lines and opens_literal(lines[0]):
        return list(_value_rows(parse_literal("\n".join(lines)) or list(map(parse_literal, lines))))
    for line in lines[:_TITLE_ROWS]:
        for delimiter in filter(line.__contains__, "\t;,"):
            if _is_heading([cell.strip('" ') for cell in line.split(delimiter)]):
                return [cells for _, cells in tables.delimited_rows(lines, delimiter, name)]
    entries = (line.removeprefix("- ").rstrip("\t,; ") for line in lines)
    return [
        [found[1].strip('" '), found[3]]
        if (found := _WEIGHTED_LINE.fullmatch(entry))
        else [entry.strip('" ')]
        for entry in entries
    ]


def _value_rows(value: object) -> Iterator[list[str]]:
    """A JSON value as the rows of a table."""
    if isinstance(value, dict):
        nested = [item for item in value.values() if isinstance(item, list | dict)]
        value = nested[0] if len(nested) == 1 else list(value.items())
    if isinstance(value, dict):
        yield from _value_rows(value)
    elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        keys = list({key: None for item in value for key in item})
        yield list(map(str, keys))
        yield from ([tables.cell_text(item.get(key)) for key in keys] for item in value)
    elif isinstance(value, list):
        for item in value:
            yield list(map(tables.cell_text, item if isinstance(item, list | tuple) else [item]))


def _is_heading(cells: Sequence[str]) -> bool:
    is_named = any(_PHRASE_HEADING.fullmatch(c) or _WEIGHT_HEADING.fullmatch(c) for c in cells)
    return is_named and len(cells) > 1 and not any(re.fullmatch(_NUMBER, cell) for cell in cells)


def _pairs(rows: list[list[str]]) -> list[tuple[str, str]]:
    """Each row's phrase, and its weight as it is written, which may be empty."""
    rows = [[cell.strip() for cell in row] for row in rows]
    start = next((n for n, row in enumerate(rows[:_TITLE_ROWS]) if _is_heading(row)), None)
    if start is None:
        filled = filter(None, ([cell for cell in row if cell] for row in rows))
        return [
            (row[0], row[-1] if len(row) == 2 and re.fullmatch(_NUMBER, row[1]) else "")
            for row in filled
        ]
    heading = rows[start]
    weight = next(filter(_WEIGHT_HEADING.fullmatch, heading), None)
    others = [cell for cell in heading if cell and cell != weight]
    phrase = next(filter(_PHRASE_HEADING.fullmatch, others), others[0] if others else "")
    records = (dict(zip(heading, row, strict=False)) for row in rows[start + 1 :] if row != heading)
    return [(r[phrase], r.get(weight, "") if weight else "") for r in records if r.get(phrase)]


def _weight(written: str, phrase: str, name: str, most: float) -> float | None:
    if not written:
        return None
    number = written.replace(",", ".")
    if re.fullmatch(r"\+?\d*\.?\d+([eE][-+]?\d+)?", number) and float(number) <= most:
        return float(number)
    raise BeamstarError(
        f"{name}: the weight of {phrase!r:.60} must be a number from 0 to {most:g}, not "
        f"{written!r:.30}. If that is a part of the phrase, put the whole line in double quotes"
    )
