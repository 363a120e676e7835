"""LDA-C and svmlight files: a document a line, as `id:value` entries after a first field."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from beamstar.auditing.index import (
    HashedColumns,
    Index,
    IndexedDocument,
    numbered_document,
    quote,
    to_number,
    to_whole,
)
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.errors import BeamstarError

_ENTRY_LINE = re.compile(r"([-+\d.,eE]+\s+)?(qid:\d+\s+)?\d+:[-+\d.eE]+(\s|$)")


class _Line(NamedTuple):
    number: int
    ids: list[int]
    values: list[float]
    problem: str | None = None


def _read_lines(file: IndexFile, format: str) -> Iterator[_Line]:
    for number, line in file.content_lines("#"):
        fields = line.partition("#")[0].split()
        first = None if ":" in fields[0] else fields.pop(0)  # A label, or LDA-C's count.
        found = _Line(number, [], [])
        for field in fields:
            key, _, text = field.partition(":")
            id, value = to_whole(key), to_number(text)
            if id is not None and value is not None:
                found.ids.append(id)
                found.values.append(value)
            elif key != "qid":
                found = _Line(number, [], [], f"line {number}: {quote(field)} is not id:value")
                break
        if format == "lda-c" and not found.problem and first != str(len(fields)):
            found = _Line(number, [], [], f"line {number} has {len(fields)} entries, not {first}")
        yield found


def _find_first_id(file: IndexFile, format: str, size: int, notes: list[str]) -> int:
    """The id of the vocabulary's first word, which the whole file must agree with."""
    name, lowest, highest, where = file.name, size, -1, 0
    for line in _read_lines(file, format):
        lowest = min([lowest, *line.ids])
        if max(line.ids, default=-1) > highest:
            highest, where = max(line.ids), line.number
    first, heading = file.reading.first_id, " ".join(islice(file.lines(), 5))
    if first is None:
        if format == "lda-c" or lowest == 0 or "indices are zero-based" in heading:
            first = 0
        elif highest >= size or highest < 0 or "indices are one-based" in heading:
            first = 1
        else:
            raise BeamstarError(
                f"{name}: its ids run from {lowest:,} to {highest:,}, which fits a vocabulary of "
                f"{size:,} words counted from 0 or from 1; pass --first-id 0 (as scikit-learn "
                "writes them) or --first-id 1 (as svmlight and gensim do)"
            )
    if lowest < first:
        raise BeamstarError(f"{name}: it uses the id 0, so its first id is not 1")
    if highest - first >= size:
        raise BeamstarError(
            f"{name}, line {where}: the id {highest:,}, counted from {first}, is beyond the "
            f"vocabulary of {size:,} words; it must be the one that the index was made with"
        )
    if unused := size - 1 - (highest - first):
        notes.append(
            f"no document uses the last {unused:,} of the vocabulary's words; check that it is "
            "this index's, with no heading"
        )
    return first


def _format_of(file: IndexFile) -> str | None:
    """LDA-C starts each line with its number of entries, and svmlight with a label."""
    lines = file.first_lines
    entry_lines = [line.split() for line in lines if _ENTRY_LINE.match(line)]
    if not entry_lines or 2 * len(entry_lines) < sum(len(line.split()) > 1 for line in lines):
        return None
    counted = sum(fields[0] == str(len(fields) - 1) for fields in entry_lines)
    return "lda-c" if counted > 0.6 * len(entry_lines) else "svmlight"


def _read_entry_lines(format: str, file: IndexFile) -> Index:
    buckets = 0
    if file.words is None:  # The file does not state its size. Hashing takes a power of two.
        highest = max((id for line in _read_lines(file, format) for id in line.ids), default=0)
        buckets = 1 << highest.bit_length()
    words = file.needed_words(buckets)
    notes: list[str] = []
    if isinstance(words, HashedColumns):
        first = file.reading.first_id or 0
    else:
        first = _find_first_id(file, format, len(words), notes)

    def documents() -> Iterator[IndexedDocument]:
        for row, line in enumerate(_read_lines(file, format)):
            if line.problem:
                yield IndexedDocument(row, problem=line.problem)
            else:
                yield numbered_document(row, words, [id - first for id in line.ids], line.values)

    return Index(file.name, format, documents, notes)


def _reader(format: str) -> IndexReader:
    read = partial(_read_entry_lines, format)
    return IndexReader(lambda file: _format_of(file) == format, read, ("vocabulary", "first_id"))


LDA_C, SVMLIGHT = _reader("lda-c"), _reader("svmlight")
