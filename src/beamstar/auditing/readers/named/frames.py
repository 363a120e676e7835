"""Tables of typed columns: pandas DataFrames and Parquet files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from beamstar.auditing.index import Index, IndexedDocument, Passage, quote
from beamstar.auditing.readers import passages
from beamstar.auditing.readers.named import long_tables, nested
from beamstar.auditing.readers.named.columns import SAMPLE, describe, find_roles, read_cell
from beamstar.auditing.readers.named.tables import TABLE, IndexTable, read_table
from beamstar.auditing.readers.numbered.matrices import as_rows, matrix_index
from beamstar.auditing.readers.options import ReadOptions
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.errors import BeamstarError
from beamstar.io.tables import Row, binary_format, cell_text, read_parquet

if TYPE_CHECKING:
    import pandas

_BATCH = 10_000

ColumnGetter = Callable[[int], NDArray[np.generic]]


def read_frame(
    frame: "pandas.DataFrame", reading: ReadOptions, words: Sequence[str] | None
) -> Index:
    """The frame's index comes first, as it does in the CSV that pandas writes."""
    levels = frame.index.nlevels
    heading = [cell_text(label) for label in (*frame.index.names, *frame.columns)]

    def column(key: int) -> NDArray[np.generic]:
        found = frame.index.get_level_values(key) if key < levels else frame.iloc[:, key - levels]
        values = found.to_numpy()
        return found.to_numpy(object, na_value=None) if values.dtype == object else values

    index = _read_columns("the DataFrame", "dataframe", heading, column, reading, words)
    for key, dtype in enumerate(frame.dtypes, levels):
        if hasattr(dtype, "categories"):
            index.passages.append(_unused_categories(dtype.categories, column(key).tolist()))
        elif dtype == np.dtype(object) and any(isinstance(cell, bytes) for cell in column(key)):
            index.unread.append(passages.binary(passages.column(heading[key])))
    return index


def _unused_categories(
    categories: Iterable[object], cells: Iterable[object]
) -> Callable[[], list[Passage]]:
    """A categorical column still lists the values of the rows that were dropped."""
    unused = sorted(set(map(cell_text, categories)).difference(map(cell_text, cells)))
    return lambda: [Passage("the categories that no row has", each) for each in unused]


def _read_parquet(file: IndexFile) -> Index:
    table = read_parquet(file.path)
    heading = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    keys = sorted(range(len(heading)), key=lambda key: bool(heading[key]))

    def column(key: int) -> NDArray[np.generic]:
        return table.column(keys[key]).to_numpy()

    heading = [heading[key] for key in keys]
    index = _read_columns(file.name, "parquet", heading, column, file.reading, file.words)
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if "binary" in str(cells.type):  # Also within a list or a struct.
            index.unread.append(passages.binary(passages.column(name)))
        if hasattr(cells.type, "index_type"):
            listed = (value for chunk in cells.chunks for value in chunk.dictionary.to_pylist())
            index.passages.append(_unused_categories(listed, cells.unique().to_pylist()))
    metadata = [
        value for key, value in (table.schema.metadata or {}).items() if key != b"ARROW:schema"
    ]
    text = b" ".join([*metadata, *map(str.encode, heading)]).decode(errors="replace")
    index.passages.append(lambda: [Passage("the file's metadata", text, "raw")])
    return index


def _read_columns(
    name: str,
    format: str,
    heading: list[str],
    column: ColumnGetter,
    reading: ReadOptions,
    words: Sequence[str] | None,
) -> Index:
    """A wide table of numbers goes column by column into a sparse matrix; any other, by row."""

    def top() -> Iterator[tuple[object, ...]]:
        yield from zip(*(column(key)[:SAMPLE].tolist() for key in range(len(heading))), strict=True)

    if nested.holds_documents(len(heading), top()):

        def records() -> Iterator[tuple[str, object]]:
            rows = zip(*(column(key).tolist() for key in range(len(heading))), strict=True)
            for number, row in enumerate(rows, 1):
                yield f"row {number}", dict(zip(heading, map(nested.plain, row), strict=True))

        return nested.read_any_records(IndexFile(name, reading, words), format, records)
    is_narrow = len(heading) <= long_tables.MOST_COLUMNS or reading.term_column
    if is_narrow or reading.transpose or all(not label or label.isdigit() for label in heading):
        columns = [column(key) for key in range(len(heading))]
        table = IndexTable(
            name, lambda: _rows(heading, columns), reading.transpose, has_titles=False
        )
        return read_table(table, format, reading, words)
    if words is not None:
        raise BeamstarError(f"{name} names its words itself; leave out --vocabulary")
    size, cells = len(column(0)), {}
    for key in range(len(heading)):
        first = (read_cell(cell_text(value)) for value in column(key)[:SAMPLE].tolist())
        cells[key] = [value for value in first if value is not None]
    roles = find_roles(dict(enumerate(heading)), cells, min(size, SAMPLE), reading, name)
    keys = [key for key in cells if key not in roles.ignored and heading[key]]
    counted = _to_matrix(name, {key: heading[key] for key in keys}, column, size)
    labels = range(size) if roles.id is None else column(roles.id).tolist()

    def documents() -> Iterator[IndexedDocument]:
        for document, label in zip(counted.documents(), map(cell_text, labels), strict=True):
            yield document if label in ("", str(document.id)) else document._replace(id=label)

    is_binary = all(column(key).dtype == bool for key in keys)

    def other_cells() -> Iterator[Passage]:
        for key in sorted(cells.keys() - {*keys, roles.id}):
            texts = [heading[key], *map(cell_text, column(key).tolist())]
            yield from passages.in_cells(passages.column(heading[key]), texts)

    index = Index(name, format, documents, binary=is_binary or None, passages=[other_cells])
    index.words.update(heading[key] for key in keys)
    return describe(index, roles)


def _to_matrix(name: str, words: dict[int, str], column: ColumnGetter, size: int) -> Index:
    from scipy import sparse

    rows, values = [np.zeros(0, np.int64)], [np.zeros(0)]
    for key, word in words.items():
        try:
            counts = np.nan_to_num(column(key).astype(np.float64))
        except (TypeError, ValueError) as error:
            raise BeamstarError(f"{name}: the column {quote(word)} is not all numbers") from error
        rows.append(np.flatnonzero(counts))
        values.append(counts[rows[-1]])
    parts = np.concatenate(values), np.concatenate(rows), np.cumsum(list(map(len, rows)))
    matrix = sparse.csc_array(parts, shape=(size, len(words)))
    return matrix_index(as_rows(matrix), list(words.values()), name, "")


def _rows(heading: list[str], columns: list[NDArray[np.generic]]) -> Iterator[Row]:
    yield 0, heading
    for start in range(0, len(columns[0]) if columns else 0, _BATCH):
        batch = (map(cell_text, column[start : start + _BATCH].tolist()) for column in columns)
        yield from enumerate(map(list, zip(*batch, strict=True)), start + 1)


PARQUET = IndexReader(
    lambda file: binary_format(file.path) == "parquet", _read_parquet, TABLE.options, is_text=False
)
