"""Detecting which columns of a table, or keys of JSON records, are not words."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from beamstar.auditing.index import Index, quote, to_number
from beamstar.auditing.readers.options import ReadOptions
from beamstar.errors import BeamstarError

SAMPLE = 200
"""The rows that are looked at."""

TOTALS = ("total", "totals", "grand total", "sum")
"""The labels of a row that sums the others."""

_BLANKS = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"])
_TRUTHS = {"true": 1.0, "false": 0.0}
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")
_ONLY_AN_ID = re.compile(r"(?i)|unnamed: 0|(doc|document|text|row|file)[ _.]?(id|name)")
_AN_ID_OR_A_WORD = re.compile(r"(?i)[_.]?(id|name)|index|doc(ument)?")
_SURELY_IDS = 12  # In this many rows, a word's counts would hardly all differ.

Column = TypeVar("Column", bound=Hashable)


class ColumnRoles(NamedTuple, Generic[Column]):
    id: Column | None  # The column that names each document.
    ignored: set[Column]  # The id, and the other columns that are not counts.
    names: Mapping[Column, str]
    texts: list[Column]  # Those that hold sentences.


def read_cell(cell: str) -> float | str | None:
    """A number, None for a blank, or else the text."""
    text = cell.strip().lower()
    if text in _BLANKS:
        return None
    if _GROUPED.fullmatch(text):  # Ambiguous: the comma may group thousands or mark decimals.
        return cell
    number = _TRUTHS.get(text, to_number(text.replace(",", ".")))
    return cell.strip() if number is None else number


def find_roles(
    names: Mapping[Column, str],
    cells: Mapping[Column, Sequence[float | str]],
    rows: int,
    reading: ReadOptions,
    file: str,
) -> ColumnRoles[Column]:
    """`cells` holds each column's values in the first `rows`: numbers or text, without blanks."""
    for wanted in (reading.id_column, *reading.ignore_columns):
        if wanted not in (None, "none") and wanted not in names.values():
            raise BeamstarError(f"{file} has no column {wanted!r}")
    named = {key for key, name in names.items() if name in reading.ignore_columns}
    kept = {key: values for key, values in cells.items() if key not in named}
    texts = [
        key
        for key, values in kept.items()
        if 2 * sum(isinstance(value, str) for value in values) > len(values)
    ]
    sentences = [key for key in texts if sum(str(c).count(" ") for c in kept[key]) > 3 * rows]
    id = next((key for key, name in names.items() if name == reading.id_column != "none"), None)
    if reading.id_column is None:
        id = _find_id(
            names, {k: v for k, v in kept.items() if k not in sentences}, texts, rows, file
        )
    return ColumnRoles(id, {*named, *texts, *([] if id is None else [id])}, names, sentences)


def _find_id(
    names: Mapping[Column, str],
    cells: Mapping[Column, Sequence[float | str]],
    texts: list[Column],
    rows: int,
    file: str,
) -> Column | None:
    """A column of numbers may be a word, even one that is called `name` or `id`."""
    unique = [key for key, values in cells.items() if len(set(values)) == rows]
    labels = [key for key in unique if key in texts]
    sure = [key for key in cells if not names[key] or _ONLY_AN_ID.fullmatch(names[key])]
    sure += [key for key in labels if _AN_ID_OR_A_WORD.fullmatch(names[key])]
    first = next(iter(cells), None)
    whole = [key for key in unique if key not in texts and all(map(_is_whole, cells[key]))]
    for key in whole:
        is_named = bool(_AN_ID_OR_A_WORD.fullmatch(names[key]))
        counts_up = rows > 3 and any(list(cells[key]) == [*range(n, n + rows)] for n in (0, 1))
        if is_named and (rows >= _SURELY_IDS or (key == first and counts_up)):
            sure.append(key)
    if sure or labels:
        return [*sure, *labels][0]
    for key in whole:
        is_named = bool(_AN_ID_OR_A_WORD.fullmatch(names[key]))
        is_large = is_named and min(map(float, cells[key])) >= _SURELY_IDS
        if is_large or (key == first and (rows >= _SURELY_IDS or (rows > 1 and is_named))):
            raise BeamstarError(
                f"{file}: the column {quote(names[key])} differs in every row, so it could be an "
                f"id or a word; pass --id-column {names[key]} or --id-column none"
            )
    return None


def _is_whole(value: float | str) -> bool:
    return isinstance(value, str) or float(value).is_integer()


def describe(index: Index, roles: ColumnRoles[Column]) -> Index:
    """Record in `index` which columns were not read as words."""
    if roles.id is not None:
        index.id_column = roles.names[roles.id] or "the first, which has no heading"
    others = [name for key, name in roles.names.items() if key in roles.ignored and key != roles.id]
    index.left_out += [f"the column {quote(name)}" for name in others if name]
    if roles.texts:
        index.holds_text = (
            f"it holds text as written, in the column {quote(roles.names[roles.texts[0]])}"
        )
    return index
