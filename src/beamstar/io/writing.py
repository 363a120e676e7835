"""Writing a file whole or not at all, and never over an input."""

import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from beamstar.errors import BeamstarError
from beamstar.io.files import COMPRESSED_SUFFIXES, FilePath


class _Abandoned(Exception):
    """Leaves `write_atomically` without replacing the file."""


def check_output(path: FilePath, inputs: Iterable[FilePath | None]) -> None:
    """Fail now, and not after the work, if `path` is one of `inputs` or cannot be written.

    An input counts under any of its names, and `-` is the file that standard input comes from.
    """
    for source in filter(None, inputs):
        with suppress(OSError):  # One of the two is no file.
            if os.path.samefile(path, sys.stdin.fileno() if source == "-" else source):
                raise BeamstarError(
                    f"{os.fspath(path)} is an input, and would be overwritten; choose another name"
                )
    with suppress(_Abandoned), write_atomically(path):
        raise _Abandoned


@contextmanager
def write_atomically(path: FilePath, *, private: bool = False) -> Iterator[BinaryIO]:
    """Yield a new file that replaces `path` only if the block ends without an error.

    Only its owner can read a `private` file, from its first byte on.
    On Linux the draft has no name until it is whole, so that not even a kill leaves it behind.
    Windows does not replace a file that a program has open or mapped; the whole draft is then
    kept, and the error names it.
    """
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{target.name[:100]}.{secrets.token_hex(4)}.tmp"
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is a folder" if target.is_dir() else "it is not a plain file")
        mode = 0o600 if private else 0o666
        nameless = _open_nameless(target.parent, mode)
        opener = partial(os.open, mode=mode)
        with (
            open(draft, "x+b", opener=opener)
            if nameless is None
            else open(nameless, "r+b") as stream
        ):
            try:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
                if nameless is not None:  # With a `dir_fd`, the link in /proc is followed.
                    os.link(f"/proc/self/fd/{nameless}", draft, src_dir_fd=nameless)
                stream.close()
                if target.exists() and not private:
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


def _open_nameless(folder: Path, mode: int) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # Not every file system can.
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
    return None


def compressing(stream: BinaryIO, path: FilePath) -> AbstractContextManager[BinaryIO]:
    """Write to `stream` through the compression that the end of `path` names, if any."""
    suffix = Path(path).suffix.lower()
    if suffix not in COMPRESSED_SUFFIXES:
        return nullcontext(stream)
    from xopen import xopen

    level = {".gz": 4, ".xz": 1}.get(suffix)  # The defaults are slow on a large model.
    return xopen(stream, "wb", level, threads=0, format=suffix[1:])
