"""SQLite databases: the inverted index of an FTS5 table, or a plain table of counts.

Only the index is read, through `fts5vocab`, so a contentless table gives just as much.
"""

import os
import re
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from heapq import merge
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from beamstar.auditing.index import Index, IndexedDocument, quote
from beamstar.auditing.readers.named.tables import TABLE, read_rows
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.errors import BeamstarError
from beamstar.io.files import open_bytes
from beamstar.io.tables import Row, cell_text

_MAGIC = b"SQLite format 3\x00"
_MODULE = re.compile(r"""(?is)\busing\s+["'`\[]?(\w+)["'`\]]?\s*\((.*)\)""")
_SHADOWS = ("data", "idx", "docsize", "config", "content")


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextmanager
def _connect(file: IndexFile) -> Iterator[sqlite3.Connection]:
    """Open the database so that SQLite writes nothing to it or beside it.

    Reading a log of changes takes a write, so a database that has one is read from a copy.
    """
    path = os.path.realpath(file.path)
    logs = [end for end in ("-wal", "-journal") if os.path.exists(path + end)]
    try:
        with ExitStack() as stack:
            with open(path, "rb") as stream:
                is_packed = stream.read(len(_MAGIC)) != _MAGIC
            address = f"{Path(path).as_uri()}?mode=ro&immutable=1"
            if logs or is_packed:
                copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "copy")
                with open_bytes(path) as source, open(copy, "wb") as target:
                    shutil.copyfileobj(source, target)
                for end in logs:
                    shutil.copyfile(path + end, f"{copy}{end}")
                address = copy.as_uri()
            database = sqlite3.connect(address, uri=True, check_same_thread=False)
            stack.enter_context(closing(database))
            database.text_factory = lambda data: data.decode(errors="replace")
            database.execute("PRAGMA trusted_schema = OFF")
            yield database
    except UnicodeDecodeError as error:  # SQLite's own message quotes the damaged bytes.
        raise BeamstarError(f"{file.name}: SQLite cannot read it (malformed schema)") from error
    except (sqlite3.Error, OSError) as error:
        cause = " ".join(str(error).split())
        raise BeamstarError(f"{file.name}: SQLite cannot read it ({cause:.200})") from error


def _read_database(file: IndexFile) -> Index:
    with _connect(file) as database:
        tables = dict(database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'"))
    modules = {
        name: found
        for name, sql in tables.items()
        if re.match(r"(?i)create\s+virtual", sql or "") and (found := _MODULE.findall(sql))
    }
    searched = {
        name: found[0][1] for name, found in modules.items() if found[0][0].lower() == "fts5"
    }
    hidden = {f"{name}_{end}" for name in searched for end in _SHADOWS}
    names = [name for name in tables if name not in hidden and not name.startswith("sqlite_")]
    if not searched and any(found[0][0].lower() in ("fts3", "fts4") for found in modules.values()):
        raise BeamstarError(
            f"{file.name}: beamstar reads FTS5, and this is FTS3 or FTS4; such an index keeps each "
            "word's position, and so gives its whole text away"
        )
    table = file.choose_table(names, list(searched) or names)
    parts = [f"{table}_{end}" for end in _SHADOWS] if table in searched else [table]
    _check_pages(file, [name for name in parts if name in tables and name not in modules])
    if table in searched:
        index = _read_fts5(file, table, searched[table], set(tables))
    else:
        index = read_rows(file, "sqlite", lambda: _plain_rows(file, table))
    index.left_out += [f"the table {quote(name)}" for name in names if name != table]
    return index


def _check_pages(file: IndexFile, tables: list[str]) -> None:
    """Refuse a damaged table, which a query may read in part and without an error."""
    with _connect(file) as database:
        for table in tables:
            (report,) = database.execute(f"PRAGMA quick_check({_identifier(table)})").fetchone()
            if report != "ok":
                raise sqlite3.DatabaseError(f"it is damaged: {report.splitlines()[-1]:.100}")


def _plain_rows(file: IndexFile, table: str) -> Iterator[Row]:
    with _connect(file) as database:
        rows = database.execute(f"SELECT * FROM {_identifier(table)}")
        yield 0, [column[0] for column in rows.description]
        yield from ((number, list(map(cell_text, row))) for number, row in enumerate(rows, 1))


def _read_fts5(file: IndexFile, table: str, arguments: str, tables: set[str]) -> Index:
    def setting(name: str) -> str:
        found = re.search(rf"(?i)(?:^|,)\s*{name}\s*=([^,]*)", arguments)
        return re.sub(r"""["'`\[\]]""", "", found[1]).strip() if found else ""

    detail, tokenizer = setting("detail").lower() or "full", setting("tokenize").lower().split()
    is_trigram, has_positions = "trigram" in tokenizer[:2], "full".startswith(detail)
    if is_trigram and not has_positions:
        raise BeamstarError(
            f"{file.name}: this table indexes trigrams of letters, and beamstar audits indexes of "
            "words; that does not make it safe"
        )
    has_sizes = f"{table}_docsize" in tables
    index = Index(
        file.name,
        "fts5",
        lambda: _documents(file, table, has_positions, has_sizes, is_trigram),
        id_column="rowid",
        lacks_empty=not has_sizes,
        binary=not has_positions,
        has_pairs=False,
        stemmer="porter" if "porter" in tokenizer else None,
    )
    with _connect(file) as database:
        content = "SELECT 1 FROM sqlite_master WHERE name = ? COLLATE NOCASE"
        if f"{table}_content" in tables or any(database.execute(content, [setting("content")])):
            index.holds_text = "the database also stores the texts themselves, for anyone to read"
        if setting("contentless_delete") == "1" or _may_keep_deleted(database, table):
            index.understated.append(
                "the words of any rows that were deleted or changed may still be in the file, and "
                "the audit does not read them; FTS5's 'optimize', and then VACUUM, remove them"
            )
    return index


def _may_keep_deleted(database: sqlite3.Connection, table: str) -> bool:
    """FTS5 deletes a row by marking it in a later segment, and SQLite may not wipe a free page."""
    segments = f"SELECT count(DISTINCT segid) FROM {_identifier(table + '_idx')}"
    (count,), (free,) = (
        database.execute(query).fetchone() for query in (segments, "PRAGMA freelist_count")
    )
    return bool(count > 1 or free)


def _documents(
    file: IndexFile, table: str, has_positions: bool, has_sizes: bool, is_trigram: bool
) -> Iterator[IndexedDocument]:
    with _connect(file) as database:
        name = _identifier(table)
        columns = [
            row[0] for row in database.execute("SELECT name FROM pragma_table_info(?)", [table])
        ]
        database.execute(f"CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, {name}, instance)")
        words = database.execute('SELECT doc, col, "offset", term FROM temp.words ORDER BY doc')
        sizes = f"SELECT rowid, NULL, sz, NULL FROM {_identifier(table + '_docsize')} ORDER BY 1"
        # Not the cursors themselves: `merge` would close them after their connection, and fail.
        cursors = [database.execute(sizes), words] if has_sizes else [words]
        rows = merge(*(iter(cursor.fetchone, None) for cursor in cursors), key=itemgetter(0))
        for id, group in groupby(rows, itemgetter(0)):
            found = list(group)
            length = next((_sum_varints(row[2]) for row in found if row[3] is None), None)
            found = [row for row in found if row[3] is not None]
            if not has_positions:  # With detail=column, a word is listed once for each column.
                counts = Counter(row[3] for row in found)
                yield IndexedDocument(id, list(counts), list(counts.values()), length=length)
                continue
            if any(row[1] is None for row in found):
                raise sqlite3.DatabaseError(f"it is damaged: row {id} has a word in no column")
            found.sort(key=lambda row: (columns.index(row[1]), row[2]))
            terms = [row[3] for row in found]
            if is_trigram:  # Each adds one letter to the one before.
                terms = "".join(f" {t}" if not at else t[-1:] for _, _, at, t in found).split()
            yield IndexedDocument(id, terms, [1.0] * len(terms), is_sequence=True)


def _sum_varints(sizes: object) -> int | None:
    """The number of tokens in a row, from each column's as a big-endian varint."""
    if not isinstance(sizes, bytes):
        return None
    total = value = 0
    for byte in sizes:
        value = value << 7 | byte & 127
        if byte < 128:
            total, value = total + value, 0
    return total


SQLITE = IndexReader(
    lambda file: file.head.startswith(_MAGIC), _read_database, (*TABLE.options, "table")
)
