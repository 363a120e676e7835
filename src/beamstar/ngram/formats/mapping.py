"""The bytes of a model's file, kept as they were when it was opened.

Mapping a file opens it at once, and lets processes share its memory. But a mapping shows whatever
is written to the file later: after `cp other.lm model.lm`, a running search would read other
scores, or die of a bus error. So, in order of preference:

1. A small file is copied into memory.
2. On Linux, a file that we own is mapped under a read lease (`man 2 fcntl`). The kernel then holds
   back any program that opens it for writing, until we have moved the mapping to a private copy.
3. Any other file of up to `COPY_LIMIT` is copied into memory. That also lets Windows replace it.
4. What remains is mapped, and `check_unchanged` stops the run once the file has been written to.
"""

import mmap
import os
import signal
import sys
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.ngram.arrays import spans

SMALL_FILE = 2**24  # Copying this much takes under 10 ms.
COPY_LIMIT = 2**30
_POLL_SECONDS = 0.1  # The longest that a writer waits before we notice it.
_MAP_FIXED = 0x10


def file_bytes(file: BinaryIO, name: str, copy_limit: int = COPY_LIMIT) -> memoryview:
    """A read-only view of the whole of a plain file."""
    size = os.fstat(file.fileno()).st_size
    if size > SMALL_FILE:
        mapped = MappedFile.of(file, name)
        if mapped.take_lease() or size > copy_limit:
            return memoryview(mapped)
        mapped.close()
    stamp, copy = _stamp(file.fileno()), np.empty(size, np.uint8).data
    file.seek(0)
    if file.readinto(copy) != size or _stamp(file.fileno()) != stamp:  # type: ignore[attr-defined]
        raise _changed(name)
    return copy.toreadonly()


def mapping_of(array: np.ndarray) -> "MappedFile | None":
    """The mapped file that an array reads, if it reads one."""
    owner = array.base.obj if isinstance(array.base, memoryview) else None
    return owner if isinstance(owner, MappedFile) else None


class MappedFile(mmap.mmap):
    """A read-only mapping that knows whether it still shows what it did."""

    _name: str
    _descriptor: int
    _stamp: tuple[int, int]
    _lease: int
    _release_lease: "weakref.finalize[[int], MappedFile]"
    _is_safe = False  # Under a lease, or moved to a private copy.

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
        if not self._is_safe and self._was_written():
            raise _changed(self._name)

    def _was_written(self) -> bool:
        return _stamp(self._descriptor) != self._stamp

    def take_lease(self) -> bool:
        """Make writers wait for us, where the system allows it."""
        if sys.platform != "linux":
            return False
        import fcntl

        try:  # Opened anew, for a lease lasts as long as any duplicate of its descriptor.
            lease = os.open(f"/proc/self/fd/{self._descriptor}", os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return False
        self._lease, self._release_lease = lease, weakref.finalize(self, os.close, lease)
        self._release_lease.atexit = False  # The watching thread runs on while Python exits.
        try:
            fcntl.fcntl(lease, fcntl.F_SETSIG, signal.SIGURG)  # The default signal would kill us.
            fcntl.fcntl(lease, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            self._release_lease()
            return False
        self._is_safe = not self._was_written()  # It may have been, since it was mapped.
        _leased[id(self)] = self
        self._start_watching()
        return True

    def _start_watching(self) -> None:
        threading.Thread(target=_watch, args=[weakref.ref(self)], daemon=True).start()

    def _yield_to_writer(self) -> bool:
        """If a writer waits, go private and let it through. Returns whether one did."""
        import fcntl

        if fcntl.fcntl(self._lease, fcntl.F_GETLEASE) == fcntl.F_RDLCK:
            return False
        try:
            self._is_safe = self._move_to_copy()
        except OSError:  # With no room for a copy, `check_unchanged` is what is left.
            self._is_safe = False
        _leased.pop(id(self), None)
        self._release_lease()
        return True

    def _move_to_copy(self) -> bool:
        """Map a nameless copy at the same address, so that running kernels notice nothing."""
        from ctypes import CDLL, c_int, c_long, c_size_t, c_void_p

        map_at = CDLL(None).mmap
        map_at.argtypes = [c_void_p, c_size_t, c_int, c_int, c_int, c_long]
        map_at.restype = c_void_p
        address = np.frombuffer(self, np.uint8).ctypes.data
        with tempfile.TemporaryFile() as copy:
            for start, stop in spans(len(self), 2**22):
                copy.write(os.pread(self._descriptor, stop - start, start))
            copy.flush()
            if self._was_written():  # The kernel holds a writer back for only 45 seconds.
                return False
            flags = mmap.MAP_SHARED | _MAP_FIXED
            return bool(
                map_at(address, len(self), mmap.PROT_READ, flags, copy.fileno(), 0) == address
            )


_leased: "weakref.WeakValueDictionary[int, MappedFile]" = weakref.WeakValueDictionary()


def _watch(reference: "weakref.ref[MappedFile]") -> None:
    while (mapped := reference()) is not None and not mapped._yield_to_writer():
        del mapped
        time.sleep(_POLL_SECONDS)


def _watch_in_child() -> None:
    """A forked child shares each lease, which lasts until both have closed it, but no thread."""
    for mapped in list(_leased.values()):
        mapped._start_watching()


if sys.platform == "linux":
    os.register_at_fork(after_in_child=_watch_in_child)


def _stamp(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


def _changed(name: str) -> BeamstarError:
    return BeamstarError(
        f"{name}: the model was overwritten while it was in use; run again, and replace a model "
        "by moving the new file over it (mv), not by copying (cp)"
    )
