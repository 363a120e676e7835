"""Reading files as people save them, and writing files whole or not at all."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from types import ModuleType
from typing import BinaryIO, NamedTuple, TypeAlias, cast

from beamstar.errors import BeamstarError

FilePath: TypeAlias = str | os.PathLike[str]
"""A path, or `-` for standard input."""

MAX_LINE = 2**24
"""The most characters in a line that is read whole: a CSV heading of two million words fits."""

_BLOCK = 2**19

COMPRESSED_SUFFIXES: dict[str, Callable[[BinaryIO], io.BufferedIOBase]] = {
    ".gz": lambda stream: gzip.GzipFile("", "wb", 4, stream, mtime=0),
    ".bz2": lambda stream: bz2.BZ2File(stream, "wb"),
    ".xz": lambda stream: lzma.LZMAFile(stream, "wb", preset=1),  # noqa: SIM115
}
_COMPRESSIONS: list[tuple[bytes, ModuleType]] = [
    (rb"\x1f\x8b", gzip),
    (rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2),
    (rb"\xfd7zXZ\x00", lzma),
]
_MARKS = [  # UTF-32's little-endian mark starts with UTF-16's, so it comes first.
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
]
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")


class TextSettings(NamedTuple):
    """How the user's text files are to be read."""

    encoding: str | None = None
    """Of a file without a byte-order mark; by default, UTF-8."""
    text_field: str | None = None
    """The column or JSON field that holds the texts."""


TEXT_SETTINGS = ContextVar("text settings", default=TextSettings())  # noqa: B039
"""A reader takes these when it is called, so another thread may go on to read from it."""


@contextmanager
def text_settings(encoding: str | None = None, text_field: str | None = None) -> Iterator[None]:
    """Read files so within the block. None leaves a setting as it is."""
    outer = TEXT_SETTINGS.get()
    try:
        io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
    except (LookupError, TypeError, ValueError):
        raise BeamstarError(f"{encoding!r} is not an encoding, such as cp1252 or gbk") from None
    token = TEXT_SETTINGS.set(
        TextSettings(encoding or outer.encoding, text_field or outer.text_field)
    )
    try:
        yield
    finally:
        TEXT_SETTINGS.reset(token)


def name_of(source: FilePath) -> str:
    """What a message calls `source`."""
    return "standard input" if source == "-" else os.fspath(source)


@contextmanager
def open_bytes(source: FilePath) -> Iterator[io.BufferedReader]:
    """Open `source`, undoing gzip, bzip2, xz or a zip of one file. Failure is a `BeamstarError`."""
    try:
        with ExitStack() as stack:
            if source == "-":
                stream = cast(io.BufferedReader, sys.stdin.buffer)
            else:
                stream = stack.enter_context(open(source, "rb"))
            head = stream.peek(10)
            for magic, module in _COMPRESSIONS:
                if re.match(magic, head):
                    stream = stack.enter_context(io.BufferedReader(module.open(stream)))
            if head.startswith(b"PK\x03\x04") and stream.seekable():
                stream = stack.enter_context(_only_member(stream))
            yield stream
    except (EOFError, lzma.LZMAError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise BeamstarError(f"{name_of(source)}: damaged or cut short ({error})") from error
    except OSError as error:
        raise BeamstarError(f"{name_of(source)}: {error.strerror or error}") from error


def _only_member(stream: io.BufferedReader) -> io.BufferedReader:
    """The file in a zip archive of one. Another, such as a workbook, is left as it is."""
    archive = zipfile.ZipFile(stream)
    names = [n for n in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", n)]
    if len(names) != 1:
        stream.seek(0)
        return stream
    try:
        return io.BufferedReader(cast(io.RawIOBase, archive.open(names[0])))
    except RuntimeError as error:  # It has a password, or a method that Python lacks.
        raise OSError(f"cannot unpack it ({error})") from error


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


def encoding_of(stream: io.BufferedReader) -> str:
    """The encoding that the stream's byte-order mark names; UTF-8 without one."""
    head = stream.peek(4)
    return next((name for marks, name in _MARKS if head.startswith(marks)), "utf-8-sig")


def read_up_to(stream: BinaryIO, size: int) -> bytearray:
    """At most `size` bytes. Unlike `read`, it takes memory only for those that are there."""
    data = bytearray()
    while block := stream.read(min(_BLOCK, size - len(data))):
        data += block
    return data


def read_lines(source: FilePath, max_line: int = MAX_LINE) -> Iterator[str]:
    """Yield each line of a text file without its line end, blank lines included."""
    return _read_lines(source, max_line, TEXT_SETTINGS.get().encoding)


def _read_lines(source: FilePath, max_line: int, encoding: str | None) -> Iterator[str]:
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


def read_blocks(source: FilePath) -> Iterator[str]:
    """Yield a text file in blocks of bounded size, however long its lines are.

    Every line ends in `\\n`, the last one too. Only a very long line is split between blocks.
    """
    return _read_blocks(source, TEXT_SETTINGS.get().encoding)


def _read_blocks(source: FilePath, encoding: str | None) -> Iterator[str]:
    number, starts_line = 1, True
    with _open_text(source, encoding) as text:
        while block := text.read(_BLOCK):
            block += text.readline(_BLOCK)
            _check_text(block, source, number, encoding)
            yield (block.removeprefix("\ufeff") if starts_line else block).replace("\n\ufeff", "\n")
            number, starts_line = number + block.count("\n"), block.endswith("\n")
    if not starts_line:
        yield "\n"


def read_text(source: FilePath, max_size: int = MAX_LINE) -> str:
    """A whole text file of at most `max_size` characters, for formats such as JSON."""
    blocks, size = [], 0
    for block in read_blocks(source):
        blocks.append(block)
        size += len(block)
        if size > max_size + 1:  # The last line end may be ours.
            raise BeamstarError(
                f"{name_of(source)}: the file is longer than the limit of {max_size:,} characters"
            )
    return "".join(blocks)


@contextmanager
def _open_text(source: FilePath, given: str | None) -> Iterator[io.TextIOWrapper]:
    with open_bytes(source) as stream:
        encoding = encoding_of(stream)
        if given and encoding == "utf-8-sig" and not stream.peek(3).startswith(codecs.BOM_UTF8):
            encoding = given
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
