"""An index's file as a reader meets it, and what a reader is."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from beamstar._support.files import COMPRESSED_SUFFIXES, FilePath, name_of, open_bytes, read_lines
from beamstar.auditing.index import Index
from beamstar.auditing.options import ReadOptions
from beamstar.auditing.readers.vocabulary import NO_VOCABULARY, read_vocabulary, refuse_pickle
from beamstar.errors import BeamstarError

REMARKS = ("#", "//", "```")
"""Lines that start so hold no data."""

_FIRST_LINES = 200


class IndexFile:
    """A file, with the user's settings for it."""

    def __init__(self, path: FilePath, reading: ReadOptions, words: list[str] | None) -> None:
        self.path, self.name, self.reading = path, name_of(path), reading
        self.words = words
        """The vocabulary, if there is one."""
        check_is_file(path)
        with open_bytes(path) as stream:
            self.head = stream.peek(64)
            """Its first bytes, after any compression is undone."""
        refuse_pickle(self.head, self.name)

    @cached_property
    def first_lines(self) -> list[str]:
        """Its first lines that are not blank or remarks. There is at least one."""
        lines = [line for _, line in islice(content_lines(self.path, REMARKS), _FIRST_LINES)]
        if not lines:
            raise BeamstarError(f"{self.name}: the file is empty")
        return lines

    def needed_words(self) -> list[str]:
        """The vocabulary of a file that holds only ids."""
        if self.words is None and (beside := _vocabulary_beside(Path(self.path))):
            self.words = read_vocabulary(beside)
        if self.words is None:
            raise BeamstarError(f"{self.name}: {NO_VOCABULARY}")
        return self.words


class IndexReader(NamedTuple):
    """One format."""

    recognises: Callable[[IndexFile], bool]
    read: Callable[[IndexFile], Index]
    options: tuple[str, ...] = ()
    """The fields of `ReadOptions` that it obeys. Giving another is an error."""


def content_lines(path: FilePath, comment: str | tuple[str, ...]) -> Iterator[tuple[int, str]]:
    """The lines that are not blank or comments, stripped and numbered."""
    lines = enumerate(map(str.strip, read_lines(path)), 1)
    return ((number, line) for number, line in lines if line and not line.startswith(comment))


def check_is_file(path: FilePath) -> None:
    """An audit reads its files several times, which a pipe does not allow."""
    if path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
        what = "a folder" if os.path.isdir(path) else "a stream, and is read more than once"
        raise BeamstarError(f"{name_of(path)} is {what}; give a file")


def _vocabulary_beside(path: Path) -> Path | None:
    """gensim writes the words of `corpus.lda-c` to `corpus.lda-c.vocab`."""
    suffix = path.suffix if path.suffix in COMPRESSED_SUFFIXES else ""
    stem = path.name.removesuffix(suffix)
    candidates = (path.with_name(f"{stem}.vocab{end}") for end in ("", suffix))
    return next(filter(Path.is_file, candidates), None)
