"""The interface of an index reader, and the file that it is given."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from beamstar.auditing.index import HashedColumns, Index, Passage
from beamstar.auditing.readers.options import ReadOptions
from beamstar.auditing.readers.vocabulary import (
    FEWEST_BUCKETS,
    NO_VOCABULARY,
    read_vocabulary,
    refuse_pickle,
)
from beamstar.errors import BeamstarError
from beamstar.io.files import COMPRESSED_SUFFIXES, FilePath, name_of, open_bytes, read_lines

COMMENT_PREFIXES = ("#", "//", "```")
"""The prefixes of comment lines."""

_FIRST_LINES = 200
_LONGEST_LINE = 2**28  # pandas puts a whole table on one line of JSON.


class IndexFile:
    """A file, with the user's settings for it."""

    def __init__(self, path: FilePath, reading: ReadOptions, words: Sequence[str] | None) -> None:
        self.path, self.name, self.reading = path, name_of(path), reading
        self.words = words
        """The vocabulary, if there is one."""

    @cached_property
    def head(self) -> bytes:
        """Its first bytes, after any compression is undone. A folder is refused."""
        check_is_file(self.path)
        with open_bytes(self.path) as stream:
            head = stream.peek(64)
        refuse_pickle(head, self.name)
        if head.startswith(b"PGDMP"):
            raise BeamstarError(
                f"{self.name}: this is PostgreSQL's custom format; make a plain dump of it with "
                "pg_restore --file dump.sql"
            )
        return head

    @cached_property
    def first_lines(self) -> list[str]:
        """Its first lines that are not blank or comments. There is at least one."""
        lines = [line for _, line in islice(self.content_lines(), _FIRST_LINES)]
        if not lines:
            raise BeamstarError(f"{self.name}: the file is empty")
        return lines

    def lines(self) -> Iterator[str]:
        return read_lines(self.path, _LONGEST_LINE, encoding=self.reading.encoding)

    def content_lines(
        self, comment: str | tuple[str, ...] = COMMENT_PREFIXES
    ) -> Iterator[tuple[int, str]]:
        """The lines that are not blank or comments, stripped and numbered."""
        lines = enumerate(map(str.strip, self.lines()), 1)
        return ((number, line) for number, line in lines if line and not line.startswith(comment))

    def comments(self, prefixes: str | tuple[str, ...] = COMMENT_PREFIXES) -> Iterator[Passage]:
        lines = filter(lambda line: line.startswith(prefixes), map(str.strip, self.lines()))
        return (Passage("its comments", line) for line in lines)

    def needed_words(self, columns: int = 0) -> Sequence[str]:
        """The vocabulary of a file that holds only ids. Without one, the ids may be hashes."""
        if self.words is None and (beside := _vocabulary_beside(Path(self.path))):
            self.words = read_vocabulary(beside, self.reading.encoding)
        if self.words is None and FEWEST_BUCKETS <= columns <= 2**31:
            self.words = HashedColumns(columns)
        if self.words is None:
            raise BeamstarError(f"{self.name}: {NO_VOCABULARY}")
        return self.words

    def choose_table(self, names: list[str], likely: list[str]) -> str:
        """The table or sheet that the user named, or else the only likely one."""
        if self.reading.table in names or (self.reading.table is None and len(likely) == 1):
            return self.reading.table or likely[0]
        if not names:
            raise BeamstarError(f"{self.name}: the file is empty")
        listed = ", ".join(map(repr, likely if self.reading.table is None else names))
        raise BeamstarError(f"{self.name}: choose one of its tables with --table: {listed:.300}")


class IndexReader(NamedTuple):
    """One format."""

    recognises: Callable[[IndexFile], bool]
    read: Callable[[IndexFile], Index]
    options: tuple[str, ...] = ()
    """The fields of `ReadOptions` that it obeys. Giving another is an error."""
    is_text: bool = True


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
