"""Records that hold a whole document in one field, whether they come from JSON or from a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice

import numpy as np

from beamstar.auditing.index import Index
from beamstar.auditing.readers.engines import postgres, sparse_vectors, term_vectors
from beamstar.auditing.readers.named import records
from beamstar.auditing.readers.named.columns import SAMPLE
from beamstar.auditing.readers.named.records import Values
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.io.records import literal
from beamstar.io.tables import Row, cell_text

_MOST_COLUMNS, _MOST_NUMBERS = 200, 4  # A table with more of either has a column for each word.


def plain(cell: object) -> object:
    """A cell of a DataFrame, of Parquet or of CSV, with its lists and objects as JSON has them."""
    if isinstance(cell, np.ndarray):
        cell = cell.tolist()
    if isinstance(cell, str) and cell.startswith(("[", "{", "Counter(")):
        value = literal(cell)
        return cell if value is None else value
    if isinstance(cell, Mapping):
        return {str(key): _inner(value) for key, value in cell.items()}
    return list(map(_inner, cell)) if isinstance(cell, list | tuple | set) else cell


def _inner(value: object) -> object:
    return value if isinstance(value, str) else plain(value)


def records_of(
    heading: list[str], rows: Callable[[], Iterable[Row]]
) -> Iterator[tuple[str, dict[str, object]]]:
    for line, cells in rows():
        if cells != heading and any(map(str.strip, cells)):
            keys = [*heading, *map(str, range(len(heading), len(cells)))]
            yield f"line {line}", dict(zip(keys, map(plain, cells), strict=False))


def holds_documents(width: int, sample: Iterable[Iterable[object]]) -> bool:
    """Whether a table's rows each have a tsvector, or a list or an object and no row of counts."""

    def has_document(row: Iterable[object]) -> bool:
        cells = list(map(plain, row))
        numbers = sum(isinstance(cell, int | float) or str(cell).isdigit() for cell in cells)
        has_list = numbers <= _MOST_NUMBERS and any(isinstance(each, list | dict) for each in cells)
        return has_list or any(map(postgres.is_vector, cells))

    found = list(map(has_document, islice(sample, SAMPLE if width <= _MOST_COLUMNS else 0)))
    return 2 * sum(found) > len(found)


def read_any_records(file: IndexFile, format: str, values: Values) -> Index:
    return _read_engine(file, values) or _read_documents(file, format, values)


def _read_engine(file: IndexFile, values: Values) -> Index | None:
    top = [value for _, value in islice(values(), SAMPLE)]
    if term_vectors.are_among(top):
        return term_vectors.read(file, values)
    return sparse_vectors.read(file, values) if sparse_vectors.are_among(top) else None


def _read_documents(file: IndexFile, format: str, values: Values) -> Index:
    top = [value for _, value in islice(values(), SAMPLE)]
    top = top[0] if len(top) == 1 and isinstance(top[0], list) else top  # A list of strings.
    cells = (cell for each in top for cell in (each.values() if isinstance(each, dict) else [each]))
    if not any(map(postgres.is_vector, cells)):
        return records.read_counts(file, format, values)

    def rows() -> Iterator[postgres.TableRow]:
        for where, value in values():
            for record in value if isinstance(value, list) else [value]:
                fields = record if isinstance(record, dict) else {"": record}
                yield postgres.TableRow("", where, {k: cell_text(v) for k, v in fields.items()})

    return postgres.read_rows(file, rows)


def _read_json(file: IndexFile) -> Index:
    index = _read_engine(file, partial(records.read_values, file))
    if index is None:
        index = _read_documents(file, "json", records.documents_in(file))
        index.passages.append(partial(records.beside_the_table, file))
    index.passages.append(file.comments)
    return index


JSON = IndexReader(
    records.is_json,
    _read_json,
    ("vocabulary", "id_column", "term_column", "count_column", "ignore_columns", "transpose"),
)
