"""The inverted index of an FTS5 table.

Only the index is read, through `fts5vocab`, so a contentless table gives just as much.
"""

import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

from beamstar.auditing.index import Index, IndexedDocument, ordered_document
from beamstar.auditing.readers.engines.databases import connect, identifier
from beamstar.auditing.readers.source import IndexFile
from beamstar.errors import BeamstarError

_SQL_TOKEN = re.compile(
    r"""(?s)--[^\n]*|/\*.*?(?:\*/|$)|('(?:[^']|'')*'|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]|\w+|\S)"""
)
_OPTIONS = (
    "prefix",
    "tokenize",
    "content",
    "contentless_delete",
    "content_rowid",
    "columnsize",
    "detail",
)
"""In the order in which FTS5 matches an abbreviation."""
_BUILT_IN = ("unicode61", "ascii", "trigram")


class Fts5Table(NamedTuple):
    """A virtual table."""

    name: str
    module: str
    arguments: list[list[str]]  # Each as its SQL tokens.

    def option(self, name: str) -> str:
        values = (tokens[2] for tokens in self.arguments if _option_of(tokens) == name)
        return _unquoted(next(values, ""))

    @property
    def tokenizer(self) -> list[str]:
        return re.findall(r"\w+", self.option("tokenize").lower())

    @property
    def is_trigram(self) -> bool:
        return "trigram" in self.tokenizer[:2]

    @property
    def has_positions(self) -> bool:
        return "full".startswith(self.option("detail").lower())


def _unquoted(token: str) -> str:
    return (
        token[1:-1].replace(2 * token[0], token[0]) if token.startswith(tuple("'\"`[")) else token
    )


def _option_of(tokens: list[str]) -> str | None:
    is_option = len(tokens) > 2 and tokens[1] == "="
    return next((n for n in _OPTIONS if is_option and n.startswith(tokens[0].lower())), None)


def parse(name: str, sql: str) -> Fts5Table | None:
    """The table that `sql` creates, if it is a virtual one."""
    tokens = list(filter(None, _SQL_TOKEN.findall(sql)))
    words = [token.lower() for token in tokens]
    if words[:2] != ["create", "virtual"] or "using" not in words[:-1]:
        return None
    module, *rest = tokens[words.index("using") + 1 :]
    groups = groupby(rest[1:-1], lambda token: token == ",")
    return Fts5Table(
        name, _unquoted(module).lower(), [list(g) for is_comma, g in groups if not is_comma]
    )


def readable_schema(tables: Sequence[Fts5Table]) -> dict[str, str]:
    """A statement for each table whose tokenizer is an application's own, without that tokenizer.

    SQLite opens no table whose tokenizer it lacks, though reading the stored terms needs none.
    """
    schema = {}
    for table in tables:
        inner = [word for word in table.tokenizer if word != "porter"]
        if inner and inner[0] not in _BUILT_IN:
            kept = (" ".join(each) for each in table.arguments if _option_of(each) != "tokenize")
            name = identifier(table.name)
            schema[table.name] = f"CREATE VIRTUAL TABLE {name} USING fts5({', '.join(kept)})"
    return schema


def view(database: sqlite3.Connection, table: Fts5Table, kind: str) -> str:
    """Make a view of the table's terms, and return its name."""
    source = identifier(table.name)
    database.execute(f"CREATE VIRTUAL TABLE temp.terms USING fts5vocab(main, {source}, {kind})")
    return "temp.terms"


def read(file: IndexFile, tables: Sequence[Fts5Table], names: set[str]) -> Index:
    """The rows of `tables`, one table after another. `names` are those of all the database's."""
    if any(table.is_trigram and not table.has_positions for table in tables):
        raise BeamstarError(
            f"{file.name}: a table indexes trigrams of letters, and beamstar audits words"
        )

    def documents() -> Iterator[IndexedDocument]:
        for table in tables:
            for each in _documents(file, table, f"{table.name}_docsize" in names):
                yield each._replace(id=f"{table.name}/{each.id}") if len(tables) > 1 else each

    are_stemmed = {"porter" in table.tokenizer for table in tables}
    index = Index(
        file.name,
        "fts5",
        documents,
        id_column="rowid",
        lacks_empty=any(f"{table.name}_docsize" not in names for table in tables),
        binary=not all(table.has_positions for table in tables),
        has_pairs=False,
        stemmer="porter" if are_stemmed == {True} else None,
    )
    if not (index.lacks_empty or any(table.has_positions for table in tables)):
        index.stop_words = frozenset()  # A row's length counts only indexed words, and so repeats.
    if len(are_stemmed) > 1:
        index.understated.append("only some of its tables are stemmed; audit each with --table")
    with connect(file) as database:
        content = "SELECT 1 FROM sqlite_master WHERE name = ? COLLATE NOCASE"
        sources = (n for t in tables for n in (f"{t.name}_content", t.option("content")))
        if any(any(database.execute(content, [name])) for name in sources):
            index.holds_text = "the database also stores the texts themselves, for anyone to read"
    return index


def _documents(file: IndexFile, table: Fts5Table, has_sizes: bool) -> Iterator[IndexedDocument]:
    with connect(file, readable_schema([table])) as database:
        described = database.execute("SELECT name FROM pragma_table_info(?)", [table.name])
        columns, terms = [name for (name,) in described], view(database, table, "instance")
        words = database.execute(f'SELECT doc, col, "offset", term FROM {terms} ORDER BY doc')
        sizes = (
            f"SELECT rowid, NULL, sz, NULL FROM {identifier(table.name + '_docsize')} ORDER BY 1"
        )
        # Not the cursors themselves: `merge` would close them after their connection, and fail.
        cursors = [database.execute(sizes), words] if has_sizes else [words]
        rows = merge(*(iter(cursor.fetchone, None) for cursor in cursors), key=itemgetter(0))
        has_positions, is_trigram = table.has_positions, table.is_trigram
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
            placed = sorted((columns.index(column), at, term) for _, column, at, term in found)
            yield _of_trigrams(id, placed) if is_trigram else _of_words(id, placed)


def _of_words(id: int, placed: list[tuple[int, int, str]]) -> IndexedDocument:
    entries: list[tuple[int, str]] = []
    for _, column in groupby(placed, itemgetter(0)):
        start = entries[-1][0] + 1 if entries else 0
        entries += [(start + at, term) for _, at, term in column]
    return ordered_document(id, entries)


def _of_trigrams(id: int, placed: list[tuple[int, int, str]]) -> IndexedDocument:
    """Each adds one letter to the one before."""
    if any(at and term[:-1] != before[1:] for (*_, before), (_, at, term) in pairwise(placed)):
        return IndexedDocument(id, problem="its trigrams are not those of one text")
    words = "".join(term[-1:] if at else f" {term}" for _, at, term in placed).split()
    return ordered_document(id, enumerate(words))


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
