"""Telling which columns of a table, or keys of JSON records, are not words."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from beamstar.auditing.index import quote
from beamstar.auditing.options import ReadOptions
from beamstar.errors import BeamstarError

SAMPLE = 200
"""The rows that are looked at."""

_ID_NAME = re.compile(
    r"(?i)|unnamed: 0|index|(doc|document|text|row|file)?[ _.]?(id|name)|doc(ument)?"
)
_SURELY_IDS = 12  # Rows in which counts would hardly all differ.


Column = TypeVar("Column", bound=Hashable)


class ColumnRoles(NamedTuple, Generic[Column]):
    id: Column | None  # The column that names each document, or None.
    ignored: set[Column]  # It, and the other columns that are not counts.
    notes: list[str]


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
    texts = [
        key
        for key, values in cells.items()
        if 2 * sum(isinstance(value, str) for value in values) > len(values) and key not in named
    ]

    def is_unique(key: Column) -> bool:
        return len(set(cells[key])) == rows

    id = next((key for key, name in names.items() if name == reading.id_column), None)
    if reading.id_column is None:
        first = [key for key in list(cells)[:1] if key not in named and is_unique(key)]
        by_name = [
            key
            for key in cells
            if _ID_NAME.fullmatch(names[key])
            and key not in named
            and (not names[key] or (is_unique(key) and (rows > 3 or key in texts)))
        ]
        id = next(iter([*by_name, *filter(is_unique, texts)]), None)
        doubtful = first and (
            rows >= _SURELY_IDS or (rows > 1 and _ID_NAME.fullmatch(names[first[0]]))
        )
        if (
            id is None
            and doubtful
            and all(
                float(value).is_integer() for value in cells[first[0]] if not isinstance(value, str)
            )
        ):
            raise BeamstarError(
                f"{file}: the column {quote(names[first[0]])} differs in every row, so it could be "
                f"an id or a word; pass --id-column {names[first[0]]} or --id-column none"
            )
    others = [quote(names[key]) for key in texts if key != id]
    notes = [f"left out the columns of text: {', '.join(others[:5])}"] if others else []
    return ColumnRoles(id, {*named, *texts, *([] if id is None else [id])}, notes)
