"""PostgreSQL's tsvectors, such as `'cat':2 'sat':3A`, in a plain dump or in a table's export."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeAlias

from beamstar.auditing.index import (
    Index,
    IndexedDocument,
    Passage,
    ordered_document,
    quote,
    to_whole,
)
from beamstar.auditing.readers import passages
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.errors import BeamstarError
from beamstar.io.tables import SEPARATORS, delimited_rows, first_rows

_LEXEME = re.compile(r"'((?:[^'\\]|''|\\.)++)'(?::(\d{1,5}[A-D]?(?:,\d{1,5}[A-D]?)*+))?", re.DOTALL)
_VECTOR = re.compile(rf"\s*{_LEXEME.pattern}(?: {_LEXEME.pattern})*+\s*", re.DOTALL)
_NAME = r'(?:"(?:[^"]|"")*"|[^\s"(),])+'
_COPY = re.compile(rf"COPY ({_NAME}) (?:\((.*)\) )?FROM stdin;")
_INSERT = re.compile(rf"INSERT INTO ({_NAME}) (?:\((.*?)\) )?(?:OVERRIDING \w+ VALUE )?VALUES")
_LARGE_OBJECT = re.compile(r"SELECT pg_catalog\.lowrite\(\d+, '(.*)'\);")
_SQL_TOKEN = re.compile(r"'(?:[^']|'')*+'|[(),]|[^\s(),']+")
_ESCAPES = dict(zip("bfnrtv", "\b\f\n\r\t\v", strict=True))
_PSQL_FRAME = re.compile(r"[-+]+|\(\d+ rows?\)|sep=.")
_BYTEA = re.compile(r"\\x(?:[0-9a-f]{2})+")
_ID = re.compile(r"(?i)(?:doc(?:ument)?_?|row)?id")


class TableRow(NamedTuple):
    table: str  # Empty if the file is one table.
    where: str
    cells: dict[str, str]  # A column that has no name has its number, from 1.


Rows: TypeAlias = Callable[[], Iterator[TableRow]]


def is_vector(cell: object) -> bool:
    """Whether it is surely a tsvector. One stripped word could be any quoted word."""
    return isinstance(cell, str) and bool(_VECTOR.fullmatch(cell) and re.search("':|' '", cell))


def _document(id: int | str, row: TableRow, column: str) -> IndexedDocument:
    cell = row.cells.get(column)
    if cell is None or (cell.strip() and not _VECTOR.fullmatch(cell)):
        return IndexedDocument(id, problem=f"{row.where} has no tsvector in its column")
    lexemes = [
        (re.sub(r"(?s)'(')|\\(.)", r"\1\2", word), re.findall(r"\d+", places))
        for word, places in _LEXEME.findall(cell)
    ]
    if lexemes and all(places for _, places in lexemes):
        return ordered_document(
            id, ((int(n) - 1, word) for word, places in lexemes for n in places)
        )
    counts = [float(len(places) or 1) for _, places in lexemes]
    return IndexedDocument(id, [word for word, _ in lexemes], counts)


def read_rows(file: IndexFile, rows: Rows) -> Index:
    """Each tsvector of each table is a document. Every other cell is searched as text."""
    reading, name = file.reading, file.name
    vectors, filled = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    sentences, headings = Counter[tuple[str, str]](), defaultdict[str, dict[str, None]](dict)
    has_positions, binary = False, set[tuple[str, str]]()
    for row in rows():
        headings[row.table].update(dict.fromkeys(row.cells))
        for column, cell in row.cells.items():
            key, is_one = (row.table, column), bool(_VECTOR.fullmatch(cell))
            filled[key] += bool(cell.strip())
            vectors[key] += is_one
            sentences[key] += not is_one and passages.is_sentence(cell)
            has_positions = has_positions or (is_one and "':" in cell)
            binary.update([key] if _BYTEA.fullmatch(cell) else ())
    found = [key for key in filled if 2 * vectors[key] > filled[key]]
    read = [
        (table, column)
        for table, column in found
        if reading.table in (None, table, table.rpartition(".")[2])
        and reading.term_column in (None, column)
        and column not in reading.ignore_columns
    ]
    if not read:
        held = ", ".join(quote(f"{table} {column}".strip()) for table, column in found)
        raise BeamstarError(
            f"{name}: its tsvector columns are {held}"
            if found
            else f"{name}: it holds no tsvector; a dump has only the texts of a generated one"
        )
    ids = {table: _id_column(file, list(headings[table]), table, found) for table, _ in read}

    def documents() -> Iterator[IndexedDocument]:
        for position, row in enumerate(row for row in rows() if row.table in ids):
            label = row.cells.get(ids[row.table] or "\0", "").strip() or str(position)
            columns = [column for table, column in read if table == row.table]
            for column in columns:
                parts = [row.table] * (len(ids) > 1) + [label] + [column] * (len(columns) > 1)
                id = "/".join(parts)
                yield _document(int(id) if id == str(to_whole(id)) else id, row, column)

    def where(table: str, column: str) -> str:
        return passages.column(f"{table}.{column}" if table else column)

    others = [key for key in filled if key not in read and key[1] != ids.get(key[0])]

    def other_cells() -> Iterator[Passage]:
        wanted = set(others)
        for row in rows():
            for column, cell in row.cells.items():
                if (key := (row.table, column)) in wanted:
                    text = " | ".join(_document(0, row, column).terms) if key in found else ""
                    yield from passages.in_cells(where(*key), [text or cell])

    index = Index(name, "tsvector", documents, passages=[other_cells], has_pairs=False)
    index.binary, index.has_order = not has_positions or None, has_positions
    index.id_column = next(iter(ids.values())) if len(read) == 1 else None
    index.left_out += [where(*key) for key in others]
    index.unread += [passages.binary(where(*key)) for key in sorted(binary)]
    if texts := [key for key in others if 2 * sentences[key] > filled[key]]:
        index.holds_text = f"it holds text as written, in {where(*texts[0])}"
    return index


def _id_column(
    file: IndexFile, heading: list[str], table: str, vectors: list[tuple[str, str]]
) -> str | None:
    if (given := file.reading.id_column) is not None:
        if given not in (*heading, "none"):
            raise BeamstarError(f"{file.name} has no column {given!r}")
        return None if given == "none" else given
    others = [column for column in heading if (table, column) not in vectors]
    return next(chain(filter(_ID.fullmatch, others), (c for c in others if c in ("", "1"))), None)


def _named(table: str, line: int, heading: list[str], cells: list[str]) -> TableRow:
    keys = chain(heading, map(str, range(len(heading) + 1, len(cells) + 1)))
    return TableRow(table, f"line {line}", dict(zip(keys, cells, strict=False)))


def _copied(line: str) -> list[str]:
    """The cells of a row in the text format of COPY."""

    def unescaped(cell: str) -> str:
        return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell)

    return ["" if cell == "\\N" else unescaped(cell) for cell in line.split("\t")]


def _inserted(values: str) -> Iterator[list[str]]:
    """The rows that follow VALUES."""
    depth, cells = 0, list[str]()
    for token in _SQL_TOKEN.findall(values):
        depth += (token == "(") - (token == ")")
        if (token, depth) == ("(", 1):
            cells = [""]
        elif (token, depth) == (")", 0):
            yield cells
        elif (token, depth) == (",", 1):
            cells.append("")
        elif depth > 0 and token not in ("NULL", "DEFAULT") and not token.startswith("::"):
            cells[-1] += token[1:-1].replace("''", "'") if token[0] == "'" else token


def _dump_rows(file: IndexFile) -> Iterator[TableRow]:
    lines = enumerate(file.lines(), 1)
    for number, line in lines:
        if written := _LARGE_OBJECT.fullmatch(line):
            yield TableRow("pg_largeobject", f"line {number}", {"data": written[1]})
        if not (start := _COPY.fullmatch(line) or _INSERT.match(line)):
            continue
        table = start[1].replace('"', "")
        heading = [name.strip('"') for name in re.findall(_NAME, start[2] or "")]
        parts, quotes = [line[start.end() :]], line[start.end() :].count("'")
        is_copy = start.re is _COPY
        while is_copy or quotes % 2 or not parts[-1].rstrip().endswith(";"):
            at, text = next(lines, (0, ""))
            if not at:
                raise BeamstarError(f"{file.name}, line {number}: the dump is cut short in a table")
            if not is_copy:
                parts.append(text)
                quotes += text.count("'")
            elif text == "\\.":
                break
            else:
                yield _named(table, at, heading, _copied(text))
        for cells in _inserted("\n".join(parts)):
            yield _named(table, number, heading, cells)


def _fit(lines: list[str], separator: str) -> tuple[int, bool]:
    rows = [cells for _, cells in first_rows(lines, separator)]
    vectors = sum(is_vector(cell) for cells in rows for cell in cells)
    return vectors, all(len(cells) > 1 for cells in rows)


def _separator(file: IndexFile) -> str | None:
    """The separator under which the most cells are tsvectors. A tab also stands for none."""
    fits = {each: _fit(file.first_lines, each) for each in "\t" + SEPARATORS}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best][0] else None


def _export_rows(file: IndexFile, separator: str) -> Iterator[TableRow]:
    """CSV, COPY's text, or what psql prints. A heading stands before any tsvector."""
    top = [cells for _, cells in first_rows(file.first_lines, separator)]
    first = next(n for n, cells in enumerate(top) if any(map(_VECTOR.fullmatch, cells)))
    width, keys = len(top[first]), [n for n, c in enumerate(top[first]) if _VECTOR.fullmatch(c)]
    above = [cells for cells in top[:first] if len(cells) >= width and cells[keys[0]].strip()]
    above = [cells for cells in above if not _PSQL_FRAME.fullmatch(cells[0]) and "\\N" not in cells]
    above = [cells for cells in above if not any("'" in c or c.strip().isdigit() for c in cells)]
    heading, is_above = [cell.strip() for cell in above[0]] if above else [], bool(above)
    lines = file.lines()
    if width == 1:  # An empty tsvector is a blank line.
        lines = (line if line.strip() or is_above else '""' for line in lines)
    for number, row in delimited_rows(lines, separator, file.name):
        cells = ["" if cell == "\\N" else cell.strip() for cell in row]
        if cells == heading:
            is_above = False
        elif is_above or len(cells) < width:
            if not _PSQL_FRAME.fullmatch(cells[0]):
                yield TableRow("other rows", f"line {number}", {"": " ".join(cells)})
        elif (any(cells) or width == 1) and not (width == 1 and _PSQL_FRAME.fullmatch(cells[0])):
            yield _named("", number, heading, cells)


def _is_dump(file: IndexFile) -> bool:
    lines = file.first_lines
    has_banner = any(line.startswith("-- PostgreSQL database") for line in lines)
    return has_banner or any(_COPY.fullmatch(line) or _INSERT.match(line) for line in lines)


def _recognises(file: IndexFile) -> bool:
    return _is_dump(file) or _separator(file) is not None


def _read(file: IndexFile) -> Index:
    if _is_dump(file):
        return read_rows(file, partial(_dump_rows, file))
    if (separator := _separator(file)) is None:
        raise BeamstarError(f"{file.name}: it is no plain dump, and no cell of it is a tsvector")
    return read_rows(file, partial(_export_rows, file, separator))


TSVECTOR = IndexReader(_recognises, _read, ("table", "id_column", "term_column", "ignore_columns"))
