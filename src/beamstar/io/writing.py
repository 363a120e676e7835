"""Writing a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, cast

from beamstar.errors import BeamstarError
from beamstar.io.files import COMPRESSED_SUFFIXES, FilePath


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
