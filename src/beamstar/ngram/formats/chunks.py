"""What the readers of ARPA files and Web 1T folders share: lines of n-grams, read in chunks."""

import codecs
import io
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.io.files import encoding_of
from beamstar.ngram.arrays import Bytes, Ints
from beamstar.ngram.formats.scanner import NgramRows, as_text, count_lines
from beamstar.ngram.vocabulary import Vocabulary, WordTable, build_table

CHUNK_SIZE = 2**20
"""Characters that are read at once. No line may be longer."""
MIN_KERNEL_BYTES = 2**16
"""A shorter chunk is read in Python."""

_FIELD = re.compile(rb"[^ \t]+")  # As in KenLM, a word may hold a form feed or a vertical tab.
_LAST_LINE_COUNTS = (b"<unk>", b"<UNK>")  # If listed twice. KenLM takes others' first line.

Values = TypeVar("Values", bound=float | tuple[float, float])
Scalar = TypeVar("Scalar", bound=np.number)
LineParser: TypeAlias = Callable[[list[bytes], int], tuple[list[bytes], Values]]
"""From a line's fields and the n-gram's length to its words and numbers. Raises `ValueError`."""


class Chunk(NamedTuple):
    """Whole lines of a file, in UTF-8, each with its line end."""

    name: str
    first_line: int
    text: bytes

    def error(self, line: int, cause: str) -> BeamstarError:
        return BeamstarError(f"{self.name}, line {self.first_line + line}: {cause}")

    def fields(self) -> Iterator[tuple[int, list[bytes]]]:
        """Each line that is not blank: its number from 0, and its fields."""
        has_odd_spaces = b"\f" in self.text or b"\v" in self.text
        split = _FIELD.findall if has_odd_spaces else bytes.split
        return ((n, split(line)) for n, line in enumerate(self.text.split(b"\n")) if line.strip())


def quote(field: bytes) -> str:
    shown = field.decode("utf-8", "replace")
    return repr(shown if len(shown) <= 40 else f"{shown[:40]}...")


def read_chunks(stream: io.BufferedReader, name: str) -> Iterator[Chunk]:
    """A text file in chunks. Bytes that are not UTF-8 pass through."""
    encoding = encoding_of(stream)
    # Latin-1 passes UTF-8's bytes through, several times faster than decoding them.
    read_as, passed_as = ("latin-1", "latin-1") if encoding == "utf-8-sig" else (encoding, "utf-8")
    reader, line = io.TextIOWrapper(stream, read_as), 1
    try:
        while text := reader.read(CHUNK_SIZE):
            rest = reader.readline(CHUNK_SIZE)
            text += rest if (rest or text).endswith("\n") else f"{rest}\n"
            chunk = Chunk(name, line, text.encode(passed_as).removeprefix(codecs.BOM_UTF8))
            line += count_lines(chunk.text)
            if len(rest) == CHUNK_SIZE:
                yield chunk._replace(text=chunk.text[: chunk.text.rfind(b"\n", 0, -1) + 1])
                raise BeamstarError(
                    f"{name}, line {line - 1}: the line is longer than the limit of "
                    f"{CHUNK_SIZE:,} characters for a model's file"
                )
            yield chunk
    except UnicodeError as error:
        raise BeamstarError(f"{name}: not valid {encoding} ({error})") from error
    finally:
        if not stream.closed:
            reader.detach()


class RowReader:
    """Reads chunks with a kernel. A slower reader in Python takes any chunk that the kernel
    cannot parse, and writes the error messages.
    """

    def __init__(
        self,
        words: list[bytes],
        kernel: Callable[[WordTable, Bytes, NgramRows], int],
        read_line: LineParser[float | tuple[float, float]],
        numbers: int,
        strict: bool = True,
    ) -> None:
        self._vocabulary = Vocabulary(build_table(words))
        self._kernel, self._read_line = kernel, read_line
        self._numbers, self._strict = numbers, strict

    def read(self, chunk: Chunk, length: int) -> NgramRows:
        """The chunk's n-grams. One with an unknown word is an error if the reader is strict."""
        capacity = count_lines(chunk.text)
        rows = NgramRows(
            np.empty((length, capacity), np.uint32),
            np.empty((self._numbers, capacity)),
            np.empty(capacity, np.int64),
        )
        count = -1
        if len(chunk.text) >= MIN_KERNEL_BYTES:
            text = as_text(chunk.text)
            count = self._kernel(self._vocabulary.table, text, rows)
        if count < 0:
            count = self._read_slowly(chunk, rows)
        return NgramRows(
            rows.ids[:, :count].copy(), rows.values[:, :count].copy(), rows.lines[:count].copy()
        )

    def _read_slowly(self, chunk: Chunk, rows: NgramRows) -> int:
        count = 0
        for line, fields in chunk.fields():
            try:
                words, rows.values[:, count] = self._read_line(fields, len(rows.ids))
            except ValueError as error:
                raise chunk.error(line, str(error)) from None
            ids = list(map(self._vocabulary.find_bytes, words))
            if None not in ids:
                rows.ids[:, count], rows.lines[count] = np.array(ids), line
                count += 1
            elif self._strict:
                word = quote(words[ids.index(None)])
                raise chunk.error(line, f"{word} is not among the 1-grams")
        return count


class LineNumbers:
    """Remembers on which line each row of a list stood, in little memory."""

    def __init__(self) -> None:
        self.rows = 0
        self._starts: list[int] = []
        self._chunks: list[tuple[Chunk, range | Ints]] = []

    def add(self, chunk: Chunk, lines: Ints) -> None:
        if len(lines):
            unbroken = range(lines[0], lines[-1] + 1)
            kept = unbroken if len(unbroken) == len(lines) else lines
            self._starts.append(self.rows)
            self._chunks.append((chunk._replace(text=b""), kept))
            self.rows += len(lines)

    def error(self, row: int, cause: str) -> BeamstarError:
        index = bisect_right(self._starts, row) - 1
        chunk, lines = self._chunks[index]
        return chunk.error(int(lines[row - self._starts[index]]), cause)


def join_rows(
    blocks: Iterable[NDArray[np.number]], height: int, dtype: type[Scalar]
) -> NDArray[Scalar]:
    """Blocks of [height, rows] side by side, even if there are none."""
    return np.concatenate([np.empty((height, 0), dtype), *blocks], axis=1)


def read_unigrams(
    chunks: Iterable[Chunk], read_line: LineParser[Values], repeated: list[bytes] | None = None
) -> dict[bytes, Values]:
    """Each word's numbers, in the file's order.

    A word's second line is an error, unless there is a list of the `repeated` to add the word to.
    """
    found = {}
    for chunk in chunks:
        for line, fields in chunk.fields():
            try:
                (word,), numbers = read_line(fields, 1)
            except ValueError as error:
                raise chunk.error(line, str(error)) from None
            if word in found and repeated is None:
                raise chunk.error(line, f"{quote(word)} is listed twice")
            if word in found and repeated is not None:
                repeated.append(word)
            if word not in found or word in _LAST_LINE_COUNTS:
                found[word] = numbers
    return found
