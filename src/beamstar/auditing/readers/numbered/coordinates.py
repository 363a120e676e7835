"""Matrix Market and UCI files: a header of sizes, then a document, a word and a value a line."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby, islice, pairwise
from operator import attrgetter
from typing import NamedTuple

from beamstar.auditing.index import (
    Index,
    IndexedDocument,
    Passage,
    numbered_document,
    quote,
    to_number,
    to_whole,
)
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.auditing.readers.vocabulary import check_size
from beamstar.errors import BeamstarError

_MOST_EMPTY = 10**7  # Documents that a header may claim beyond those that have entries.


class _Cell(NamedTuple):
    row: int  # From 0
    column: int
    value: float
    problem: str | None = None


class _File:
    """Lines of `row column value`, which count from 1."""

    def __init__(self, source: IndexFile, format: str) -> None:
        transpose = bool(source.reading.transpose)
        self.source, self.name, self.transpose = source, source.name, transpose
        self.layout, self.field, self.symmetry = "coordinate", "real", "general"
        if format == "matrix-market":
            self._read_banner()
        # In a hashed index, an entry that was set to 0 is all that is left of its word.
        self.keeps_zeros = self.layout == "coordinate" and source.words is None
        self.header_lines = 3 if format == "uci" else 1
        header = list(islice(source.content_lines("%"), self.header_lines))
        sizes = [to_whole(field) for _, line in header for field in line.split()]
        whole = [size for size in sizes if size is not None]
        if self.layout == "array" and len(whole) == len(sizes) == 2:
            whole.append(whole[0] * whole[1])
        elif not len(whole) == len(sizes) == 3:
            raise BeamstarError(
                f"{self.name}, line {header[0][0] if header else 1}: expected the numbers of "
                "documents, words and entries"
            )
        self.height, width, self.size = whole
        self.rows, self.columns = (width, self.height) if transpose else (self.height, width)
        if self.rows > self.size + _MOST_EMPTY:
            raise BeamstarError(f"{self.name}: {self.rows:,} documents with {self.size:,} entries?")

    def _read_banner(self) -> None:
        banner = next((line for line in self.source.lines() if line.strip()), "").lower().split()
        self.layout, self.field, self.symmetry = [*banner, *[""] * 5][2:5]
        if (
            self.layout not in ("coordinate", "array")
            or self.field not in ("real", "integer", "unsigned-integer", "pattern")
            or self.symmetry not in ("general", "symmetric")
            or (self.layout, self.symmetry) == ("array", "symmetric")
        ):
            raise BeamstarError(
                f"{self.name}, line 1: expected a general or symmetric matrix of real numbers, "
                f"found {quote(' '.join(banner[2:]))}"
            )

    def entries(self) -> Iterator[_Cell]:
        count = number = 0
        for number, line in islice(self.source.content_lines("%"), self.header_lines, None):
            fields = line.split() + ["1"] * (self.field == "pattern")
            if self.layout == "array":
                fields = [str(count % self.height + 1), str(count // self.height + 1), *fields]
            count += 1
            entry = self._read_entry(fields, number, line)
            if entry.value or entry.problem or self.keeps_zeros:
                yield entry
            if self.symmetry == "symmetric" and entry.row != entry.column:
                yield self._read_entry([*fields[1::-1], *fields[2:]], number, line)
            if count > self.size:
                break
        if count != self.size:
            cause = "the file is cut short" if count < self.size else "the file is too long"
            raise BeamstarError(
                f"{self.name}, line {number}: {cause}: its header promises {self.size:,} entries"
            )

    def _read_entry(self, fields: list[str], number: int, line: str) -> _Cell:
        row, column = (
            to_whole(field) for field in [*fields, ""][:2][:: -1 if self.transpose else 1]
        )
        if row is None or not 1 <= row <= self.rows:
            raise BeamstarError(
                f"{self.name}, line {number}: expected a document from 1 to {self.rows:,}, "
                f"found {quote(line)}"
            )
        value = to_number(fields[2]) if len(fields) == 3 else None
        if column is None or value is None:
            return _Cell(row - 1, 0, 0, f"line {number} is not two ids and a number: {quote(line)}")
        return _Cell(row - 1, column - 1, value)


def _read_coordinates(format: str, source: IndexFile) -> Index:
    """A file in order of document is streamed. Another is sorted in memory."""
    file = _File(source, format)
    words = source.needed_words(file.columns)
    check_size(words, file.columns, file.rows, file.name)
    is_grouped = all(left.row <= right.row for left, right in pairwise(file.entries()))
    held = None if is_grouped else sorted(file.entries(), key=attrgetter("row"))

    def documents() -> Iterator[IndexedDocument]:
        groups = groupby(held or file.entries(), attrgetter("row"))
        done = 0
        for row, group in chain(groups, [(file.rows, iter(()))]):
            yield from map(IndexedDocument, range(done, row))  # An empty document has no lines.
            if entries := list(group):
                _, columns, values, problems = zip(*entries, strict=True)
                problem = next(filter(None, problems), None)
                yield (
                    IndexedDocument(row, problem=problem)
                    if problem
                    else numbered_document(row, words, columns, values)
                )
            done = row + 1

    def comments() -> Iterator[Passage]:
        return (each for each in source.comments("%") if not _is_banner(each.text))

    is_binary = file.field == "pattern" or None
    return Index(file.name, format, documents, binary=is_binary, passages=[comments])


def _is_banner(line: str) -> bool:
    return line.lower().startswith("%%matrixmarket")


MATRIX_MARKET = IndexReader(
    lambda file: _is_banner(file.first_lines[0]),
    partial(_read_coordinates, "matrix-market"),
    ("vocabulary", "transpose"),
)
UCI = IndexReader(
    lambda file: sum(map(str.isdigit, file.first_lines[:3])) == 3,
    partial(_read_coordinates, "uci"),
    ("vocabulary", "transpose"),
)
