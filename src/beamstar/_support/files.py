"""Reading files as people save them, and writing files whole or not at all."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import secrets
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import BinaryIO, TypeAlias, cast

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


def name_of(source: FilePath) -> str:
    """What a message calls `source`."""
    return "standard input" if source == "-" else os.fspath(source)


@contextmanager
def open_bytes(source: FilePath) -> Iterator[io.BufferedReader]:
    """Open `source`, undoing gzip, bzip2 or xz. A failure to read becomes a `BeamstarError`."""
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
            yield stream
    except (EOFError, lzma.LZMAError, zlib.error, gzip.BadGzipFile) as error:
        raise BeamstarError(f"{name_of(source)}: damaged or cut short ({error})") from error
    except OSError as error:
        raise BeamstarError(f"{name_of(source)}: {error.strerror or error}") from error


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
    with _open_text(source) as text:
        for number, line in enumerate(iter(partial(text.readline, max_line + 1), ""), 1):
            _check_text(line, source, number)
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
    number, starts_line = 1, True
    with _open_text(source) as text:
        while block := text.read(_BLOCK):
            block += text.readline(_BLOCK)
            _check_text(block, source, number)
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
def _open_text(source: FilePath) -> Iterator[io.TextIOWrapper]:
    with open_bytes(source) as stream:
        encoding = encoding_of(stream)
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        try:
            yield text
        except UnicodeError as error:
            raise BeamstarError(f"{name_of(source)}: not valid {encoding} ({error})") from error
        finally:
            if not stream.closed:
                text.detach()  # Leaves standard input open.


def _check_text(lines: str, source: FilePath, first_line: int) -> None:
    """Refuse a zero byte, or a byte that is not UTF-8."""
    try:
        if 0 not in lines.encode():  # Several times quicker than searching for what is wrong.
            return
    except UnicodeEncodeError:
        pass
    if found := _NOT_TEXT.search(lines):
        number = first_line + lines.count("\n", 0, found.start())
        cause = (
            "this is binary data, not text (it holds a zero byte)"
            if "\x00" in lines[found.start() :].partition("\n")[0]
            else f"byte 0x{ord(found[0]) & 0xFF:02x} is not UTF-8; "
            "if this is text, save it as UTF-8"
        )
        raise BeamstarError(f"{name_of(source)}, line {number}: {cause}")


class _Abandoned(Exception):
    """Leaves `write_atomically` without replacing the file."""


def check_writable(path: FilePath) -> None:
    """Fail now, and not after the work, if no file can go to `path`. An old one stays as it is."""
    with suppress(_Abandoned), write_atomically(path):
        raise _Abandoned


@contextmanager
def write_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a new file that replaces `path` only if the block ends without an error.

    On Linux the draft has no name until it is whole, so that not even a kill leaves it behind.
    Windows does not replace a file that a program has open or mapped; the whole draft is then
    kept, and the error names it.
    """
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{target.name[:100]}.{secrets.token_hex(4)}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is a folder" if target.is_dir() else "it is not a plain file")
        nameless = _open_nameless(target.parent)
        with open(draft, "x+b") if nameless is None else open(nameless, "r+b") as stream:
            try:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
                if nameless is not None:  # With a `dir_fd`, the link in /proc is followed.
                    os.link(f"/proc/self/fd/{nameless}", draft, src_dir_fd=nameless)
                stream.close()
                if target.exists():
                    shutil.copymode(target, draft)
                _replace(target, draft)
            finally:
                with suppress(OSError):  # A full disk fails the last flush again.
                    stream.close()
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise BeamstarError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from error


def _replace(target: Path, draft: Path) -> None:
    try:
        os.replace(draft, target)
    except PermissionError as error:
        kept = draft.rename(draft.with_name(draft.stem.removeprefix(".") + ".new"))
        raise OSError(f"it is in use or protected, so the new file is {kept}") from error


def _open_nameless(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # Not every file system can.
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def compressing(stream: BinaryIO, path: FilePath) -> AbstractContextManager[BinaryIO]:
    """Write to `stream` through the compression that the end of `path` names, if any."""
    compress = COMPRESSED_SUFFIXES.get(Path(path).suffix.lower())
    return cast(BinaryIO, compress(stream)) if compress else nullcontext(stream)
