"""JSON: an object of counts or a list of tokens for each document, or a table from pandas."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import islice

from beamstar.auditing.index import Index, IndexedDocument, quote, to_number
from beamstar.auditing.readers.named import long_tables
from beamstar.auditing.readers.named.columns import SAMPLE, ColumnRoles, describe, find_roles
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.errors import BeamstarError
from beamstar.io.tables import Row, cell_text

Values = Callable[[], Iterator[tuple[str, object]]]
"""Gives each document's JSON value, and where it stands."""

_COUNTS_KEYS = ("counts", "terms", "tokens", "words", "bow", "vector")
_ROW_NAME = ""  # The key under which a table's row keeps its name, as in a CSV from pandas.


def _parse(text: str) -> object:
    """A JSON value, or the error as a `ValueError`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        return ValueError(str(error))


def read_values(file: IndexFile) -> Iterator[tuple[str, object]]:
    """Each line's value and where it stands; or, of a file that is one value, it or its items."""
    top = [_parse(line) for _, line in islice(file.content_lines(), 3)]
    is_lines = len(top) > 1 and isinstance(top[0], list)
    if is_lines or isinstance(top[0], dict) or _is_lines_with_a_bad_first(top):
        yield from ((f"line {n}", _parse(line)) for n, line in file.content_lines())
        return
    whole = _parse("\n".join(line for _, line in file.content_lines()))
    if isinstance(whole, ValueError):
        raise BeamstarError(f"{file.name}: this starts as JSON, but: {whole}")
    is_many = isinstance(whole, list) and not any(isinstance(item, str) for item in whole)
    items = whole if isinstance(whole, list) and is_many else [whole]
    yield from ((f"item {number}", item) for number, item in enumerate(items, 1))


def _is_lines_with_a_bad_first(top: list[object]) -> bool:
    return len(top) > 1 and all(isinstance(value, dict) for value in top[1:])


def _read_value(value: object) -> float | str:
    """A number, even one in quotes; or else the value as text."""
    number = float(value) if isinstance(value, bool) else to_number(str(value))
    return str(value) if number is None else number


def is_json(file: IndexFile) -> bool:
    first, last = file.first_lines[0], file.first_lines[-1]
    return bool(re.match(r'\{\s*("|\}|$)|\[\s*([{["]|$)', first)) or last.startswith('{"')


def _read_json(file: IndexFile) -> Index:
    values = _documents_in(file)
    top = [value for _, value in islice(values(), SAMPLE)]
    sample = [{"counts": value} if isinstance(value, list) else value for value in top]
    records = [value for value in sample if isinstance(value, dict)]
    if not records:
        raise BeamstarError(f"{file.name}: expected JSON objects of counts, one for each document")
    heading = list(records[0])
    is_flat = not any(isinstance(cell, dict | list) for cell in records[0].values())
    if is_flat and 2 * sum(record.keys() == set(heading) for record in records) > len(records):
        cells = [[cell_text(record.get(key)) for key in heading] for record in records]
        if layout := long_tables.find_layout(heading, cells, file.reading, file.name):
            return long_tables.read_long(
                file.name, "long json", lambda: _rows(file.name, values, heading), layout
            )
    counts_key, roles = _find_roles(file, records)

    def documents() -> Iterator[IndexedDocument]:
        for position, (where, value) in enumerate(values()):
            record = {counts_key: value} if isinstance(value, list) else value
            yield _read_record(position, where, record, counts_key, roles)

    return describe(Index(file.name, "json", documents), roles)


def _rows(name: str, values: Values, heading: list[str]) -> Iterator[Row]:
    for number, (where, record) in enumerate(values(), 1):
        if not isinstance(record, dict):
            raise BeamstarError(f"{name}, {where}: not a JSON object")
        yield number, [cell_text(record.get(key)) for key in heading]


def _documents_in(file: IndexFile) -> Values:
    """Each line or item, or the rows of a file that is one table."""
    top = [value for _, value in islice(read_values(file), 2)]
    rows = _rows_of_table(file, top[0]) if len(top) == 1 and isinstance(top[0], dict) else None
    if rows is not None:
        return lambda: ((f"row {number}", row) for number, row in enumerate(rows, 1))
    if file.reading.transpose:
        raise BeamstarError(f"{file.name}: transpose is no setting for a list of documents")
    return lambda: read_values(file)


def _rows_of_table(file: IndexFile, table: dict[str, object]) -> list[object] | None:
    """The rows of `DataFrame.to_json` in any orientation, or of an object of documents by name."""
    data, columns = table.get("data"), table.get("columns")
    if isinstance(data, list) and isinstance(columns, list):
        labels = table.get("index")
        named = zip(labels if isinstance(labels, list) else range(len(data)), data, strict=False)
        heading = [_ROW_NAME, *map(str, columns)]
        return [
            dict(zip(heading, [n, *row], strict=False)) for n, row in named if type(row) is list
        ]
    lists = [value for value in table.values() if isinstance(value, list)]
    if len(lists) == 1 and lists[0] and all(isinstance(row, dict) for row in lists[0]):
        return lists[0]
    inner = {key: value for key, value in table.items() if isinstance(value, dict)}
    if len(table) > 1 and len(lists) == len(table) and not file.reading.transpose:
        return [{_ROW_NAME: key, "counts": value} for key, value in table.items()]
    if len(inner) < max(2, len(table)):
        return None
    if not _is_by_column(file, inner):
        return [{_ROW_NAME: key, "counts": row} for key, row in inner.items()]
    rows: dict[str, dict[str, object]] = {}
    for word, column in inner.items():
        for key, value in column.items():
            rows.setdefault(key, {_ROW_NAME: key})[word] = value
    return [rows[key] for key in (sorted(rows, key=int) if all(map(str.isdecimal, rows)) else rows)]


def _is_by_column(file: IndexFile, table: dict[str, dict[str, object]]) -> bool:
    """Whether the outer keys are the words. The names of documents nearly always hold digits."""
    if file.reading.transpose is not None:
        return file.reading.transpose
    outer, inner = (
        all(re.search(r"\d", key) for key in keys)
        for keys in (table, {key for row in table.values() for key in row})
    )
    if outer == inner:
        raise BeamstarError(
            f"{file.name}: its outer keys, such as {quote(next(iter(table)))}, could be words or "
            "documents; pass --transpose if they are words, or else --no-transpose"
        )
    return inner


def _find_roles(
    file: IndexFile, records: list[dict[str, object]]
) -> tuple[str | None, ColumnRoles[str]]:
    """The key that holds each record's counts, if one does, and the roles of the others."""
    reading, cells = file.reading, defaultdict[str, list[float | str]](list)
    containers = Counter(
        k for record in records for k, v in record.items() if type(v) in (dict, list)
    )
    nested = {key for key, count in containers.items() if 2 * count > len(records)}
    candidates = nested - set(reading.ignore_columns)
    if len(candidates) > 1 and len(candidates := candidates & set(_COUNTS_KEYS)) != 1:
        raise BeamstarError(
            f"{file.name}: a record holds several objects or lists; name those that are not its "
            "counts with --ignore-column"
        )
    counts_key = min(candidates, default=None)
    for record in records:
        for key, value in record.items():
            if value is not None and value == value and key != counts_key:
                # A field beside the counts is not a word.
                cells[key].append(str(value) if counts_key else _read_value(value))
    # One odd value spoils its document, and does not make its word a column of text.
    common = {key: found for key, found in cells.items() if 2 * len(found) > len(records)}
    names = {key: key for key in (*cells, *reading.ignore_columns)}
    return counts_key, find_roles(names, common, len(records), reading, file.name)


def _read_record(
    position: int, where: str, record: object, counts_key: str | None, roles: ColumnRoles[str]
) -> IndexedDocument:
    if not isinstance(record, dict):
        cause = f": {record}" if isinstance(record, ValueError) else ""
        return IndexedDocument(position, problem=f"{where} is not a JSON object{cause}")
    id = record.get(roles.id, position)
    id = id if type(id) is int else str(id)
    counts = record.get(counts_key) if counts_key else record
    if isinstance(counts, list) and all(isinstance(token, str) for token in counts):
        return IndexedDocument(id, counts, [1.0] * len(counts))
    if isinstance(counts, list) and all(map(_is_pair, counts)):
        counts = dict(counts)
    if not isinstance(counts, dict):
        return IndexedDocument(id, problem=f"{where} has no object {counts_key!r}")
    entries = {
        term: _read_value(value)
        for term, value in counts.items()
        if value and value == value and (counts_key or term not in roles.ignored)
    }
    for term, value in entries.items():
        if isinstance(value, str):
            return IndexedDocument(
                id, problem=f"{where}: the count of {quote(term)} is {quote(value)}"
            )
    return IndexedDocument(id, list(entries), list(map(float, entries.values())))


def _is_pair(item: object) -> bool:
    return isinstance(item, list) and len(item) == 2 and isinstance(item[0], str)


JSON = IndexReader(
    is_json, _read_json, ("id_column", "term_column", "count_column", "ignore_columns", "transpose")
)
