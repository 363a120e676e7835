"""Opening users' files as bytes or as text. Every failure is a `BeamstarError`."""

import io
import json
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias, cast

from beamstar.errors import BeamstarError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

FilePath: TypeAlias = str | os.PathLike[str]
"""A path, or `-` for standard input."""

MAX_LINE = 2**24
"""The most characters in a line that is read whole: a CSV heading of two million words fits."""

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_BLOCK = 2**19
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")


def name_of(source: FilePath) -> str:
    """What a message calls `source`."""
    return "standard input" if source == "-" else os.fspath(source)


def may_block(source: FilePath | None) -> bool:
    """Whether it is standard input, a named pipe or a device, whose lines may be slow to come."""
    return (
        source is None or source == "-" or (os.path.exists(source) and not os.path.isfile(source))
    )


def plain_suffix(source: FilePath) -> str:
    """A file's suffix in lower case, once it is unpacked: `.csv` for `a.csv.gz`."""
    path = Path(source)
    if _is_zip(source):
        with _named_errors(source), zipfile.ZipFile(source) as archive:
            path = Path(_only_member(archive))
    elif path.suffix.lower() in COMPRESSED_SUFFIXES:
        path = Path(path.stem)
    return path.suffix.lower()


@contextmanager
def open_bytes(source: FilePath) -> Iterator[io.BufferedReader]:
    """Open `source`, undoing gzip, bzip2, xz, Zstandard, or a `.zip` of one file."""
    from xopen import xopen

    with _named_errors(source), ExitStack() as stack:
        file = sys.stdin.buffer if source == "-" else stack.enter_context(open(source, "rb"))
        if _is_zip(source):
            archive = stack.enter_context(zipfile.ZipFile(file))
            unpacked = cast(BinaryIO, archive.open(_only_member(archive)))
        else:
            if source != "-":  # xopen would trust the name, but browsers unpack what they download.
                cast(io.FileIO, cast(io.BufferedReader, file).raw).name = ""
            unpacked = xopen(file, "rb", threads=0)
        if unpacked is not file:
            file = stack.enter_context(io.BufferedReader(_Unpacked(unpacked)))
        yield cast(io.BufferedReader, file)


class _Unpacked(io.RawIOBase):
    """Turns the errors of each decompressor, which have no common type, into `OSError`."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = cast(io.BufferedIOBase, stream)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        try:
            return self._stream.readinto1(buffer)
        except Exception as error:
            raise OSError(f"damaged or cut short ({error})") from error


@contextmanager
def _named_errors(source: FilePath) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise BeamstarError(f"{name_of(source)}: damaged or cut short ({error})") from error
    except OSError as error:
        raise BeamstarError(f"{name_of(source)}: {error.strerror or error}") from error


def _is_zip(source: FilePath) -> bool:
    return Path(source).suffix.lower() == ".zip"


def _only_member(archive: zipfile.ZipFile) -> str:
    names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", n)]
    if len(names) != 1:
        raise OSError(f"it holds {len(names)} files; unpack it, and give one of them")
    if archive.getinfo(names[0]).flag_bits & 1:
        raise OSError("it has a password; unpack it first")
    return names[0]


@contextmanager
def seekable(stream: io.BufferedReader) -> Iterator[BinaryIO]:
    """A stream of `open_bytes` as a plain file, for a format that is read out of order."""
    if isinstance(stream.raw, io.FileIO):
        yield stream
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.seek(0)
        yield copy


def encoding_of(stream: io.BufferedReader, given: str | None = None) -> str:
    """The encoding that the stream's byte-order mark names, or else `given`, or else UTF-8."""
    found = json.detect_encoding(stream.peek(4))
    return found if found in ("utf-8-sig", "utf-16", "utf-32") else given or "utf-8-sig"


def check_encoding(encoding: str | None) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
    except (LookupError, TypeError, ValueError):
        raise BeamstarError(f"{encoding!r} is not an encoding, such as cp1252 or gbk") from None


def read_up_to(stream: BinaryIO, size: int) -> bytearray:
    """At most `size` bytes. Unlike `read`, it takes memory only for those that are there."""
    data = bytearray()
    while block := stream.read(min(_BLOCK, size - len(data))):
        data += block
    return data


def read_lines(
    source: FilePath, max_line: int = MAX_LINE, *, encoding: str | None = None
) -> Iterator[str]:
    """Yield each line of a text file without its line end, blank lines included."""
    with _open_text(source, encoding) as text:
        for number, line in enumerate(iter(partial(text.readline, max_line + 1), ""), 1):
            _check_text(line, source, number, encoding)
            line = line.removesuffix("\n")
            if len(line) > max_line:
                raise BeamstarError(
                    f"{name_of(source)}, line {number}: the line is longer than the limit of "
                    f"{max_line:,} characters"
                )
            yield line.removeprefix("\ufeff")  # Joined files keep their byte-order marks.


def read_blocks(source: FilePath, *, encoding: str | None = None) -> Iterator[str]:
    """Yield a text file in blocks of bounded size, however long its lines are.

    Every line ends in `\\n`, the last one too. Only a very long line is split between blocks.
    """
    number, starts_line = 1, True
    with _open_text(source, encoding) as text:
        while block := text.read(_BLOCK):
            block += text.readline(_BLOCK)
            _check_text(block, source, number, encoding)
            yield (block.removeprefix("\ufeff") if starts_line else block).replace("\n\ufeff", "\n")
            number, starts_line = number + block.count("\n"), block.endswith("\n")
    if not starts_line:
        yield "\n"


def read_text(source: FilePath, max_size: int = MAX_LINE, *, encoding: str | None = None) -> str:
    """A whole text file of at most `max_size` characters, for formats such as JSON."""
    blocks, size = [], 0
    for block in read_blocks(source, encoding=encoding):
        blocks.append(block)
        size += len(block)
        if size > max_size + 1:  # The last line end may be ours.
            raise BeamstarError(
                f"{name_of(source)}: the file is longer than the limit of {max_size:,} characters"
            )
    return "".join(blocks)


@contextmanager
def _open_text(source: FilePath, given: str | None) -> Iterator[io.TextIOWrapper]:
    check_encoding(given)
    with open_bytes(source) as stream:
        encoding = encoding_of(stream, given)
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        try:
            yield text
        except UnicodeError as error:
            raise BeamstarError(f"{name_of(source)}: not valid {encoding} ({error})") from error
        finally:
            if not stream.closed:
                text.detach()  # Leaves standard input open.


def _check_text(lines: str, source: FilePath, first_line: int, encoding: str | None) -> None:
    """Refuse a zero byte, or a byte that the encoding lacks."""
    try:
        if 0 not in lines.encode():  # Several times quicker than searching for what is wrong.
            return
    except UnicodeEncodeError:
        pass
    if found := _NOT_TEXT.search(lines):
        number = first_line + lines.count("\n", 0, found.start())
        cause = (
            "this is binary data, not text (it holds a zero byte); UTF-16 without a byte-order "
            "mark needs --encoding utf-16-le"
            if "\x00" in lines[found.start() :].partition("\n")[0]
            else f"byte 0x{ord(found[0]) & 0xFF:02x} is not {encoding or 'UTF-8'}; "
            "if this is text, save it as UTF-8, or name its encoding, such as --encoding cp1252"
        )
        raise BeamstarError(f"{name_of(source)}, line {number}: {cause}")
