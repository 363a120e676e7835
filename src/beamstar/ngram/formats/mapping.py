"""The bytes of a model's file: a copy in memory or, for a large file, a memory mapping.

A mapping shows whatever is written to the file later, as by `cp other.lm model.lm`. Its users call
`check_unchanged`, so that a run stops instead of reading another model's scores.
"""

import mmap
import os
import weakref
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from beamstar.errors import BeamstarError

COPY_LIMIT = 2**30


def file_bytes(file: BinaryIO, name: str, copy_limit: int = COPY_LIMIT) -> memoryview:
    """A read-only view of the whole of a plain file, mapped if it is over `copy_limit` bytes."""
    size, _ = stamp = _stamp(file.fileno())
    if size > copy_limit:
        return memoryview(MappedFile.of(file, name))
    copy = np.empty(size, np.uint8).data
    file.seek(0)
    if file.readinto(copy) != size or _stamp(file.fileno()) != stamp:  # type: ignore[attr-defined]
        raise _changed(name)
    return copy.toreadonly()


def mapping_of(array: np.ndarray) -> "MappedFile | None":
    """The mapped file that an array reads, if it reads one."""
    owner = array.base.obj if isinstance(array.base, memoryview) else None
    return owner if isinstance(owner, MappedFile) else None


class MappedFile(mmap.mmap):
    """A read-only mapping that can tell whether its file has been overwritten."""

    _name: str
    _descriptor: int
    _stamp: tuple[int, int]

    @classmethod
    def of(cls, file: BinaryIO, name: str) -> "MappedFile":
        stamp = _stamp(file.fileno())
        mapped = cls(file.fileno(), 0, access=mmap.ACCESS_READ)
        mapped._name, mapped._stamp, mapped._descriptor = name, stamp, os.dup(file.fileno())
        weakref.finalize(mapped, os.close, mapped._descriptor).atexit = False
        with suppress(AttributeError, OSError):  # Lookups are a quarter faster with huge pages.
            mapped.madvise(mmap.MADV_HUGEPAGE)
        return mapped

    def check_unchanged(self) -> None:
        """Raise if the file has been written to under the mapping."""
        if _stamp(self._descriptor) != self._stamp:
            raise _changed(self._name)


def _stamp(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


def _changed(name: str) -> BeamstarError:
    return BeamstarError(
        f"{name}: the model was overwritten while it was in use; run again, and replace a model "
        "by moving the new file over it (mv), not by copying (cp)"
    )
