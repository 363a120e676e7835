"""From what a user gives to an `Index`: choosing the reader, and applying the settings."""

import os
from collections.abc import Collection, Sequence
from dataclasses import fields
from functools import partial
from pkgutil import resolve_name

from beamstar.auditing.index import HashedColumns, Hashing, Index
from beamstar.auditing.readers import FORMATS
from beamstar.auditing.readers.engines.sparse_vectors import as_records
from beamstar.auditing.readers.named.nested import JSON, read_any_records
from beamstar.auditing.readers.numbered.matrices import as_rows, matrix_index
from beamstar.auditing.readers.options import IndexSource, ReadOptions
from beamstar.auditing.readers.passages import in_text_file
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.auditing.readers.vectorizers import FittedSteps, is_vectorizer
from beamstar.auditing.readers.vocabulary import (
    FEWEST_BUCKETS,
    WordList,
    read_idf,
    read_vocabulary,
)
from beamstar.errors import BeamstarError

_FOR_EVERY_FORMAT = ("format", "encoding", "idf", "stemmer", "dictionary")


def open_index(source: IndexSource, reading: ReadOptions) -> Index:
    """The index in a file, a matrix or a DataFrame. `reading.vocabulary` may be a vectorizer."""
    steps = FittedSteps.of(reading.vocabulary) if is_vectorizer(reading.vocabulary) else None
    words = None
    if reading.vocabulary is not None:
        words = steps.words if steps else read_vocabulary(reading.vocabulary, reading.encoding)
    if isinstance(source, str | os.PathLike):
        file = IndexFile(source, reading, words)
        reader = _reader(reading.format) if reading.format else _recognise(file)
        if reading.format and not os.path.isdir(source):
            _ = file.head  # Refuses a pipe or a pickle.
        index, words = reader.read(file), file.words
        _check_options(index, reading, reader.options)
        if reader.is_text:
            where = "the rest of the file"
            index.passages.append(partial(in_text_file, where, source, reading.encoding))
    else:
        index, words = _open_in_memory(source, reading, words)
    if steps:
        steps.describe(index)
    elif isinstance(words, HashedColumns):
        index.hashing = Hashing(len(words))
    elif isinstance(words, WordList) and list(words.listed) != words:
        index.listed = words.listed
    if reading.idf is not None:
        index.idf = read_idf(reading.idf, words, reading.encoding)
        index.words.update(() if index.hashing else index.idf)
    index.words.update(() if index.hashing else words or ())
    for path in (reading.vocabulary, reading.idf):
        if isinstance(path, str | os.PathLike):
            where = "the rest of the vocabulary's file"
            index.passages.append(partial(in_text_file, where, path, reading.encoding))
    index.stemmer = reading.stemmer or index.stemmer
    return index


def _open_in_memory(
    source: object, reading: ReadOptions, words: Sequence[str] | None
) -> tuple[Index, Sequence[str] | None]:
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        from beamstar.auditing.readers.named.frames import PARQUET, read_frame

        is_named = words is not None and list(words) == list(source.columns)
        index = read_frame(source, reading, None if is_named else words)
        _check_options(index, reading, PARQUET.options)
        return index, words
    if isinstance(source, Sequence) and (records := as_records(source)):
        file = IndexFile("the list", reading, words)
        values = [(f"item {number}", record) for number, record in enumerate(records, 1)]
        index = read_any_records(file, "records", lambda: iter(values))
        _check_options(index, reading, JSON.options)
        return index, words
    matrix = as_rows(source, bool(reading.transpose))
    if words is None and matrix.shape[1] < FEWEST_BUCKETS:
        raise BeamstarError("a matrix needs its vectorizer, or a list of its words")
    words = HashedColumns(matrix.shape[1]) if words is None else words
    index = matrix_index(matrix, words, "the matrix", "matrix")
    _check_options(index, reading, ("vocabulary", "transpose"))
    return index, words


def _reader(format: str) -> IndexReader:
    return resolve_name(f"{__package__}.{FORMATS[format]}")


def _recognise(file: IndexFile) -> IndexReader:
    return next(reader for reader in map(_reader, FORMATS) if reader.recognises(file))


def _check_options(index: Index, reading: ReadOptions, obeyed: Collection[str]) -> None:
    for option in fields(reading):
        value = getattr(reading, option.name)
        is_given = (
            bool(value) if option.name in ("transpose", "ignore_columns") else value is not None
        )
        if is_given and option.name not in (*obeyed, *_FOR_EVERY_FORMAT):
            raise BeamstarError(
                f"{index.name}: {option.name.replace('_', ' ')} is no setting for "
                f"{index.format} files"
            )
