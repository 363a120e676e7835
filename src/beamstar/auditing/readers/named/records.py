"""JSON: an object of counts or a list of tokens for each document, or a table from pandas."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from beamstar.auditing.index import Index, IndexedDocument, Passage, quote, to_number
from beamstar.auditing.readers import passages
from beamstar.auditing.readers.named import long_tables
from beamstar.auditing.readers.named.columns import SAMPLE, ColumnRoles, describe, find_roles
from beamstar.auditing.readers.source import IndexFile
from beamstar.errors import BeamstarError
from beamstar.io.tables import Row, cell_text

Values = Callable[[], Iterator[tuple[str, object]]]
"""Gives each document's JSON value, and where it stands."""

_NOT_SPACE = re.compile(r"\S")
_COUNTS_KEYS = ("counts", "terms", "tokens", "words", "bow", "vector")
_ROW_NAME = ""  # The key under which a table's row keeps its name, as in a CSV from pandas.


def _parse(text: str) -> object:
    """A JSON value, or the error as a `ValueError`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        return ValueError(str(error))


def _parse_all(text: str) -> Iterator[object]:
    """Values that follow each other, as the answers to several requests do."""
    decoder, end = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def read_values(file: IndexFile) -> Iterator[tuple[str, object]]:
    """Each line's value and where it stands; or, of a file that is one value, it or its items."""
    top = [_parse(line) for _, line in islice(file.content_lines(), 3)]
    is_lines = len(top) > 1 and isinstance(top[0], list)
    if is_lines or isinstance(top[0], dict) or _is_lines_with_a_bad_first(top):
        yield from ((f"line {n}", _parse(line)) for n, line in file.content_lines())
        return
    try:
        whole, *more = _parse_all("\n".join(line for _, line in file.content_lines()))
    except (ValueError, RecursionError) as error:
        raise BeamstarError(f"{file.name}: this starts as JSON, but: {error}") from None
    whole = [whole, *more] if more else whole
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


def read_counts(file: IndexFile, format: str, values: Values) -> Index:
    """Records that each hold a document's counts or tokens, or one row of a long table."""
    if file.words is not None:
        raise BeamstarError(f"{file.name} names its words itself; leave out --vocabulary")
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
            rows = partial(_rows, file.name, values, heading)
            index = long_tables.read_long(file.name, f"long {format}", rows, layout)
            index.passages.append(lambda: _other_fields(values, lambda key: key not in heading))
            return index
    counts_key, roles = _find_roles(file, records)

    def documents() -> Iterator[IndexedDocument]:
        for position, (where, value) in enumerate(values()):
            record = {counts_key: value} if isinstance(value, list) else value
            yield _read_record(position, where, record, counts_key, roles)

    def is_other(key: str) -> bool:
        return key not in (roles.id, counts_key) and bool(counts_key or key in roles.ignored)

    def zeros() -> Iterator[Passage]:
        for _, value in values():
            counts = value.get(counts_key) if counts_key and isinstance(value, dict) else value
            for term, count in _as_pairs(counts) or ():
                if not (count and count == count) and (counts_key or term not in roles.ignored):
                    yield Passage("the entries whose count is 0", term, "term")

    index = Index(file.name, format, documents)
    index.passages += [zeros, lambda: _other_fields(values, is_other)]
    return describe(index, roles)


def _other_fields(values: Values, is_other: Callable[[str], bool]) -> Iterator[Passage]:
    seen = set()
    for _, record in values():
        fields = record if isinstance(record, dict) else {}
        for key in filter(is_other, fields):
            yield from passages.in_value(passages.column(key), fields[key])
            if key not in seen:
                seen.add(key)
                yield Passage("its heading", key)


def _rows(name: str, values: Values, heading: list[str]) -> Iterator[Row]:
    for number, (where, record) in enumerate(values(), 1):
        if not isinstance(record, dict):
            raise BeamstarError(f"{name}, {where}: not a JSON object")
        yield number, [cell_text(record.get(key)) for key in heading]


def documents_in(file: IndexFile) -> Values:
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
    if reading.term_column in candidates:
        candidates = {reading.term_column}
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
    if counts is None and counts_key in record:
        return IndexedDocument(id)
    if (pairs := _as_pairs(counts)) is None:
        return IndexedDocument(id, problem=f"{where} has no object {counts_key!r}")
    entries = [
        (term, _read_value(value))
        for term, value in pairs
        if value and value == value and (counts_key or term not in roles.ignored)
    ]
    for term, value in entries:
        if isinstance(value, str):
            return IndexedDocument(
                id, problem=f"{where}: the count of {quote(term)} is {quote(value)}"
            )
    return IndexedDocument(id, [term for term, _ in entries], [float(n) for _, n in entries])


def _as_pairs(counts: object) -> list[tuple[str, object]] | None:
    """Terms and their values, from an object, a list of pairs, or a list of two-field records."""
    if isinstance(counts, dict):
        return [(str(term), value) for term, value in counts.items()]
    if not isinstance(counts, list):
        return None
    pairs = []
    for item in counts:
        match (
            sorted(item.values(), key=lambda v: type(v) is not str) if type(item) is dict else item
        ):
            case [str() as term, value]:
                pairs.append((term, value))
            case _:
                return None
    return pairs


def beside_the_table(file: IndexFile) -> Iterator[Passage]:
    """The fields of a file that is one object, other than those that hold its rows."""
    top = [value for _, value in islice(read_values(file), 2)]
    if len(top) == 1 and isinstance(table := top[0], dict):
        rows = _rows_of_table(file, table)
        if "columns" in table or any(rows is value for value in table.values()):
            for key, value in table.items() if rows is not None else ():
                if value is not rows and key not in ("data", "columns", "index", "schema"):
                    yield from passages.in_value(f"the field {quote(key)}", value)
