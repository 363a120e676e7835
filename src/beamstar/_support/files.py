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
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from beamstar.errors import BeamstarError

FilePath: TypeAlias = str | os.PathLike[str]
"""A path, or `-` for standard input."""

COMPRESSED_SUFFIXES: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda stream: gzip.GzipFile("", "wb", 4, stream, mtime=0),
    ".bz2": lambda stream: bz2.BZ2File(stream, "wb"),
    ".xz": lambda stream: lzma.LZMAFile(stream, "wb", preset=1),  # noqa: SIM115
}
_COMPRESSIONS: list[tuple[bytes, Any]] = [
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
            stream: Any = sys.stdin.buffer
            if source != "-":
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


def _may_not_be_text(line: str) -> bool:
    """Several times quicker than searching for what is wrong."""
    try:
        return 0 in line.encode()
    except UnicodeEncodeError:
        return True


def read_lines(source: FilePath) -> Iterator[str]:
    """Yield each line of a text file without its line end, blank lines included."""
    with open_bytes(source) as stream:
        encoding = encoding_of(stream)
        text = io.TextIOWrapper(stream, encoding, errors="surrogateescape")
        try:
            for number, line in enumerate(text, 1):
                if _may_not_be_text(line) and (found := _NOT_TEXT.search(line)):
                    cause = (
                        "this is binary data, not text (it holds a zero byte)"
                        if "\x00" in line
                        else f"byte 0x{ord(found[0]) & 0xFF:02x} is not UTF-8; "
                        "if this is text, save it as UTF-8"
                    )
                    raise BeamstarError(f"{name_of(source)}, line {number}: {cause}")
                yield line.rstrip("\n").removeprefix("\ufeff")  # Joined files keep their marks.
        except UnicodeError as error:
            raise BeamstarError(f"{name_of(source)}: not valid {encoding} ({error})") from error
        finally:
            if not stream.closed:
                text.detach()  # Leaves standard input open.


@contextmanager
def write_atomically(path: FilePath) -> Iterator[BinaryIO]:
    """Yield a new file that replaces `path` only if the block ends without an error.

    On Linux the draft has no name until it is whole, so that not even a kill leaves it behind.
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
                os.replace(draft, target)
            finally:
                with suppress(OSError):  # A full disk fails the last flush again.
                    stream.close()
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise BeamstarError(f"cannot write {os.fspath(path)}: {error.strerror or error}") from error


def _open_nameless(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # Not every file system can.
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


def compressing(stream: BinaryIO, path: FilePath) -> AbstractContextManager[BinaryIO]:
    """Write to `stream` through the compression that the end of `path` names, if any."""
    return COMPRESSED_SUFFIXES.get(Path(path).suffix.lower(), nullcontext)(stream)
