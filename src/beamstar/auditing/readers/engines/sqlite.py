"""SQLite databases: the inverted indexes of FTS5 tables, or a plain table of counts.

Every other table is searched as text, and so is what deleted rows left in the file.
"""

import sqlite3
from collections.abc import Iterator
from functools import partial

from beamstar.auditing.index import Index, Passage, quote
from beamstar.auditing.readers import passages
from beamstar.auditing.readers.engines import erased, fts5
from beamstar.auditing.readers.engines.databases import MAGIC, connect, identifier
from beamstar.auditing.readers.named.tables import TABLE, read_rows
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.errors import BeamstarError
from beamstar.io.tables import Row, cell_text

_FTS5_SHADOWS = ("data", "idx", "docsize", "config")
_OLDER = "FTS3 or FTS4, which keeps each word's position, and so gives its whole text away"
_DELETED = "the rows that were deleted"


def _read_database(file: IndexFile) -> Index:
    with connect(file) as database:
        tables = dict(database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))
        schema = " ".join(str(row[0]) for row in database.execute("SELECT sql FROM sqlite_master"))
    if not all(isinstance(each, str) for each in (*tables, *tables.values())):
        raise BeamstarError(f"{file.name}: SQLite cannot read it (malformed schema)")
    virtual = {name: found for name, sql in tables.items() if (found := fts5.parse(name, sql))}
    searched = {name: table for name, table in virtual.items() if table.module == "fts5"}
    has_older = any(table.module in ("fts3", "fts4") for table in virtual.values())
    if has_older and not searched:
        raise BeamstarError(f"{file.name}: beamstar reads FTS5, and this is {_OLDER}")
    stored = [name for name in tables if name not in virtual]
    _check_pages(file, stored)
    shadows = {f"{name}_{end}" for name in searched for end in _FTS5_SHADOWS}
    plain = [name for name in stored if name not in shadows and not name.startswith("sqlite_")]
    names = [*searched, *(name for name in plain if name.removesuffix("_content") not in searched)]
    if searched and file.reading.table is None:
        chosen = list(searched)
    else:
        chosen = [file.choose_table(names, names)]
    if chosen[0] in searched:
        index = fts5.read(file, [searched[name] for name in chosen], set(tables))
    else:
        index = read_rows(file, "sqlite", lambda: _plain_rows(file, chosen[0]))
    index.left_out += [f"the table {quote(name)}" for name in names if name not in chosen]
    index.has_order |= has_older or any(table.has_positions for table in searched.values())
    index.unread += [f"another of its tables is {_OLDER}"] * has_older
    for name in (name for name in plain if name not in chosen):
        index.passages.append(partial(_cells, file, name, index))
    for name, table in searched.items():
        where = _DELETED if name in chosen else f"the table {quote(name)}"
        index.passages.append(partial(_stored_terms, file, table, where, index))
    index.passages.append(lambda: [Passage("its schema", schema, "raw")])
    erased.examine(file, index, _DELETED)
    return index


def _check_pages(file: IndexFile, tables: list[str]) -> None:
    """Refuse a damaged table, which a query may read in part and without an error."""
    with connect(file) as database:
        for table in tables:
            (report,) = database.execute(f"PRAGMA quick_check({identifier(table)})").fetchone()
            if report != "ok":
                raise sqlite3.DatabaseError(f"it is damaged: {report.splitlines()[-1]:.100}")


def _plain_rows(file: IndexFile, table: str) -> Iterator[Row]:
    with connect(file) as database:
        rows = database.execute(f"SELECT * FROM {identifier(table)}")
        yield 0, [column[0] for column in rows.description]
        yield from ((number, list(map(cell_text, row))) for number, row in enumerate(rows, 1))


def _cells(file: IndexFile, table: str, index: Index) -> Iterator[Passage]:
    """A table's cells. The numbers of its primary key may only count its rows."""
    where = f"the table {quote(table)}"
    with connect(file) as database:
        keys = {
            n
            for (n,) in database.execute("SELECT name FROM pragma_table_info(?) WHERE pk", [table])
        }
        rows = database.execute(f"SELECT * FROM {identifier(table)}")
        heading = [column[0] for column in rows.description]
        for row in rows:
            for name, cell in zip(heading, row, strict=True):
                text = cell.decode(errors="replace") if isinstance(cell, bytes) else cell_text(cell)
                if (
                    isinstance(cell, bytes)
                    and not "".join(text.split()).replace("\ufffd", "\0").isprintable()
                ):
                    _add(index.unread, passages.binary(where))
                    yield Passage(where, text, "raw")
                elif text:
                    is_key = name in keys and isinstance(cell, int) and cell < 10**6
                    yield Passage(where, text, "key" if is_key else "text")


def _stored_terms(
    file: IndexFile, table: fts5.Fts5Table, where: str, index: Index
) -> Iterator[Passage]:
    """Every term in a table's segments. FTS5 deletes a row only by marking it in a later one."""
    if table.is_trigram:
        with connect(file, fts5.readable_schema([table])) as database:
            live = {
                term
                for (term,) in database.execute(
                    f"SELECT term FROM {fts5.view(database, table, 'row')}"
                )
            }
    with connect(file) as database:
        is_leaf = "id >> 37 AND NOT id >> 31 & 63"  # It is in a segment, at height 0.
        leaves = f"SELECT block FROM {identifier(table.name + '_data')} WHERE {is_leaf}"
        for (block,) in database.execute(leaves):
            for term in erased.terms_of_leaf(block if isinstance(block, bytes) else b"", 0):
                if not table.is_trigram:
                    yield Passage(where, term, "term")
                elif where != _DELETED or term not in live:
                    _add(
                        index.unread,
                        f"it holds trigrams of letters that were not joined, in {where}",
                    )


def _add(reasons: list[str], reason: str) -> None:
    if reason not in reasons:
        reasons.append(reason)


SQLITE = IndexReader(
    lambda file: file.head.startswith(MAGIC),
    _read_database,
    (*TABLE.options, "table"),
    is_text=False,
)
