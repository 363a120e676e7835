"""Telling an index's format by its content."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from beamstar._support.files import COMPRESSED_SUFFIXES, FilePath, name_of, open_bytes
from beamstar.auditing.index import Format, Index, ReadOptions
from beamstar.auditing.readers import vectorizers
from beamstar.auditing.readers.coordinates import read_coordinates
from beamstar.auditing.readers.lines import content_lines, read_entry_lines
from beamstar.auditing.readers.matrices import as_rows, matrix_index, read_npz
from beamstar.auditing.readers.records import REMARKS, read_records
from beamstar.auditing.readers.tables import read_table
from beamstar.auditing.readers.vocabulary import (
    NO_VOCABULARY,
    read_idf,
    read_vocabulary,
    refuse_pickle,
)
from beamstar.errors import BeamstarError

_NUMBERED: dict[str, Callable[[FilePath, list[str], ReadOptions], Index]] = {
    "npz": read_npz,
    "matrix-market": read_coordinates,
    "uci": read_coordinates,
    "lda-c": read_entry_lines,
    "svmlight": read_entry_lines,
}
_APPLIES_TO = {
    "vocabulary": ("matrix", "table", *_NUMBERED),
    "first_id": ("lda-c", "svmlight"),
    "id_column": ("table", "json"),
    "ignore_columns": ("table", "json"),
    "transpose": ("matrix", "npz", "matrix-market", "uci", "table"),
}
_ENTRY_LINE = re.compile(r"([-+\d.,eE]+\s+)?(qid:\d+\s+)?\d+:[-+\d.eE]+(\s|$)")


def open_index(source: Any, reading: ReadOptions) -> Index:
    """The index in a file or a matrix. `reading.vocabulary` may be a fitted vectorizer."""
    is_file = isinstance(source, str | os.PathLike)
    vectorizer = reading.vocabulary if vectorizers.is_vectorizer(reading.vocabulary) else None
    format = tell_format(source, reading.format) if is_file else "matrix"
    words = None
    if vectorizer is not None:
        words = vectorizers.words_of(vectorizer)
    elif reading.vocabulary is not None:
        words = read_vocabulary(reading.vocabulary)
    elif format in _NUMBERED and (beside := _vocabulary_beside(Path(source))):
        words = read_vocabulary(beside)
    if not is_file:
        if words is None:
            raise BeamstarError("a matrix needs its vectorizer, or a list of its words")
        index = matrix_index(as_rows(source, reading.transpose), words, "the matrix", format)
    elif format in _NUMBERED:
        if words is None:
            raise BeamstarError(f"{name_of(source)}: {NO_VOCABULARY}")
        index = _NUMBERED[format](source, words, replace(reading, format=format))  # type: ignore[arg-type]
    else:
        index = (read_table if format == "table" else read_records)(source, words, reading)
    for name, formats in _APPLIES_TO.items():
        value = getattr(reading, name)
        is_given = (
            value is not None
            and value is not False
            and not (name == "ignore_columns" and not value)
        )
        if is_given and index.format not in formats:
            raise BeamstarError(
                f"{index.name}: {name.replace('_', ' ')} is no setting for {index.format} files"
            )
    if vectorizer is not None:
        vectorizers.describe(index, vectorizer)
    if reading.idf is not None:
        index.idf = read_idf(reading.idf, words)
    return index


def _vocabulary_beside(path: Path) -> Path | None:
    """gensim writes the words of `corpus.lda-c` to `corpus.lda-c.vocab`."""
    suffix = path.suffix if path.suffix in COMPRESSED_SUFFIXES else ""
    stem = path.name.removesuffix(suffix)
    candidates = (path.with_name(f"{stem}.vocab{end}") for end in ("", suffix))
    return next(filter(Path.is_file, candidates), None)


def check_is_file(path: FilePath) -> None:
    """An audit reads its files several times, which a pipe does not allow."""
    if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        what = "a folder" if os.path.isdir(path) else "a stream, and is read more than once"
        raise BeamstarError(f"{name_of(path)} is {what}; give a file")


def tell_format(path: FilePath, given: Format | None) -> str:
    check_is_file(path)
    with open_bytes(path) as stream:
        head = stream.peek(64)
    refuse_pickle(head, name_of(path))
    if given:
        return given
    if head.startswith(b"PK\x03\x04"):
        return "npz"
    if head.startswith(b"\x93NUMPY"):
        raise BeamstarError(f"{name_of(path)}: a dense array; save it with scipy.sparse.save_npz")
    lines = [line for _, line in islice(content_lines(path, REMARKS), 200)]
    if not lines:
        raise BeamstarError(f"{name_of(path)}: the file is empty")
    if lines[0].lower().startswith("%%matrixmarket"):
        return "matrix-market"
    if re.match(r'\{\s*("|\}|$)|\[\s*(\{|$)', lines[0]) or lines[-1].startswith('{"'):
        return "json"
    entry_lines = [line.split() for line in lines if _ENTRY_LINE.match(line)]
    if entry_lines and 2 * len(entry_lines) >= sum(len(line.split()) > 1 for line in lines):
        counted = sum(fields[0] == str(len(fields) - 1) for fields in entry_lines)
        return "lda-c" if counted > 0.6 * len(entry_lines) else "svmlight"
    if len(lines) >= 3 and all(line.isdigit() for line in lines[:3]):
        return "uci"
    return "table"
