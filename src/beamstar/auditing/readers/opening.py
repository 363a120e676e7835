"""From what a user gives to an `Index`: choosing the reader, and applying the settings."""

import os
from collections.abc import Collection
from dataclasses import fields
from pkgutil import resolve_name

from beamstar.auditing.index import Index
from beamstar.auditing.options import IndexSource, ReadOptions
from beamstar.auditing.readers import FORMATS, vectorizers
from beamstar.auditing.readers.numbered.matrices import as_rows, matrix_index
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.auditing.readers.vocabulary import read_idf, read_vocabulary
from beamstar.errors import BeamstarError

_FOR_EVERY_FORMAT = ("format", "idf")


def open_index(source: IndexSource, reading: ReadOptions) -> Index:
    """The index in a file or a matrix. `reading.vocabulary` may be a fitted vectorizer."""
    vectorizer = reading.vocabulary if vectorizers.is_vectorizer(reading.vocabulary) else None
    words = None
    if vectorizer is not None:
        words = vectorizers.words_of(vectorizer)
    elif reading.vocabulary is not None:
        words = read_vocabulary(reading.vocabulary)
    if isinstance(source, str | os.PathLike):
        file = IndexFile(source, reading, words)
        readers = map(_reader, FORMATS)
        reader = (
            _reader(reading.format)
            if reading.format
            else next(reader for reader in readers if reader.recognises(file))
        )
        index, words = reader.read(file), file.words
        _check_options(index, reading, reader.options)
    elif words is None:
        raise BeamstarError("a matrix needs its vectorizer, or a list of its words")
    else:
        index = matrix_index(as_rows(source, reading.transpose), words, "the matrix", "matrix")
        _check_options(index, reading, ("vocabulary", "transpose"))
    if vectorizer is not None:
        vectorizers.describe(index, vectorizer)
    if reading.idf is not None:
        index.idf = read_idf(reading.idf, words)
    return index


def _reader(format: str) -> IndexReader:
    return resolve_name(f"{__package__}.{FORMATS[format]}")


def _check_options(index: Index, reading: ReadOptions, obeyed: Collection[str]) -> None:
    for option in fields(reading):
        value = getattr(reading, option.name)
        is_given = value is not None if option.default is None else bool(value)
        if is_given and option.name not in (*obeyed, *_FOR_EVERY_FORMAT):
            raise BeamstarError(
                f"{index.name}: {option.name.replace('_', ' ')} is no setting for "
                f"{index.format} files"
            )
