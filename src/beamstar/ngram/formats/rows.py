"""What the readers of ARPA files and Web 1T folders share: lines of n-grams, read in stretches."""

import codecs
import io
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from beamstar._support.files import encoding_of
from beamstar.errors import BeamstarError
from beamstar.ngram.columns import Array
from beamstar.ngram.formats.scanner import Rows, as_text, count_lines
from beamstar.ngram.vocabulary import Vocabulary, build_table

STRETCH = 2**20
"""Characters that are read at once. No line may be longer."""
WORTH_COMPILING = 2**16
"""A shorter stretch is read in Python."""


class Stretch(NamedTuple):
    """Whole lines of a file, in UTF-8, each with its line end."""

    name: str
    first_line: int
    text: bytes

    def error(self, line: int, cause: str) -> BeamstarError:
        return BeamstarError(f"{self.name}, line {self.first_line + line}: {cause}")

    def fields(self) -> Iterator[tuple[int, list[bytes]]]:
        """Each line that is not blank: its number from 0, and its fields."""
        lines = enumerate(map(bytes.split, self.text.split(b"\n")))
        return ((line, fields) for line, fields in lines if fields)


def quote(field: bytes) -> str:
    shown = field.decode("utf-8", "replace")
    return repr(shown if len(shown) <= 40 else f"{shown[:40]}...")


def read_stretches(stream: io.BufferedReader, name: str) -> Iterator[Stretch]:
    """A text file in stretches. Bytes that are not UTF-8 pass through."""
    encoding = encoding_of(stream)
    # Latin-1 hands UTF-8's bytes on as they are, several times sooner than decoding them does.
    read_as, passed_as = ("latin-1", "latin-1") if encoding == "utf-8-sig" else (encoding, "utf-8")
    reader, line = io.TextIOWrapper(stream, read_as), 1
    try:
        while text := reader.read(STRETCH):
            rest = reader.readline(STRETCH)
            text += rest if (rest or text).endswith("\n") else f"{rest}\n"
            stretch = Stretch(name, line, text.encode(passed_as).removeprefix(codecs.BOM_UTF8))
            yield stretch
            line += count_lines(stretch.text)
            if len(rest) == STRETCH:
                raise BeamstarError(f"{name}, line {line - 1}: over {STRETCH:,} characters long")
    except UnicodeError as error:
        raise BeamstarError(f"{name}: not valid {encoding} ({error})") from error
    finally:
        if not stream.closed:
            reader.detach()


class RowReader:
    """Reads stretches with a kernel. Its twin in Python takes whatever the kernel finds unusual,
    and words the errors.

    `read_line(fields, length)` returns a line's words and numbers, or raises `ValueError`.
    """

    def __init__(
        self,
        words: list[bytes],
        kernel: Callable[..., int],
        read_line: Callable[[list[bytes], int], tuple[list[bytes], Any]],
        numbers: int,
        strict: bool = True,
    ) -> None:
        self._vocabulary = Vocabulary(build_table(words))
        self._kernel, self._read_line = kernel, read_line
        self._numbers, self._strict = numbers, strict

    def read(self, stretch: Stretch, length: int) -> Rows:
        """The stretch's n-grams. One with an unknown word is an error if the reader is strict."""
        room = count_lines(stretch.text)
        rows = Rows(
            np.empty((length, room), np.uint32),
            np.empty((self._numbers, room)),
            np.empty(room, np.int64),
        )
        count = -1
        if len(stretch.text) >= WORTH_COMPILING:
            text = as_text(stretch.text)
            count = self._kernel(self._vocabulary.table, text, rows)
        if count < 0:
            count = self._read_slowly(stretch, rows)
        return Rows(*(array[..., :count].copy() for array in rows))

    def _read_slowly(self, stretch: Stretch, rows: Rows) -> int:
        count = 0
        for line, fields in stretch.fields():
            try:
                words, rows.values[:, count] = self._read_line(fields, len(rows.ids))
            except ValueError as error:
                raise stretch.error(line, str(error)) from None
            ids = list(map(self._vocabulary.find_bytes, words))
            if None not in ids:
                rows.ids[:, count], rows.lines[count] = ids, line
                count += 1
            elif self._strict:
                word = quote(words[ids.index(None)])
                raise stretch.error(line, f"{word} is not among the 1-grams")
        return count


class Places:
    """Remembers on which line each row of a list stood, in little memory."""

    def __init__(self) -> None:
        self.rows = 0
        self._starts: list[int] = []
        self._stretches: list[tuple[Stretch, Any]] = []

    def add(self, stretch: Stretch, lines: Array) -> None:
        if len(lines):
            unbroken = range(lines[0], lines[-1] + 1)
            kept = unbroken if len(unbroken) == len(lines) else lines
            self._starts.append(self.rows)
            self._stretches.append((stretch._replace(text=b""), kept))
            self.rows += len(lines)

    def error(self, row: int, cause: str) -> BeamstarError:
        index = bisect_right(self._starts, row) - 1
        stretch, lines = self._stretches[index]
        return stretch.error(int(lines[row - self._starts[index]]), cause)


def join_rows(blocks: Iterable[Array], height: int, dtype: Any) -> Array:
    """Blocks of [height, rows] side by side, even if there are none."""
    return np.concatenate([np.empty((height, 0), dtype), *blocks], axis=1)


def read_unigrams(
    stretches: Iterable[Stretch], read_line: Callable[[list[bytes], int], tuple[list[bytes], Any]]
) -> dict[bytes, Any]:
    """Each word's numbers, in the file's order."""
    found = {}
    for stretch in stretches:
        for line, fields in stretch.fields():
            try:
                (word,), numbers = read_line(fields, 1)
            except ValueError as error:
                raise stretch.error(line, str(error)) from None
            if word in found:
                raise stretch.error(line, f"{quote(word)} is listed twice")
            found[word] = numbers
    return found
