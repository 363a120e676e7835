"""Reading a file that comes only once and in order, and noticing when it is live."""

import os
import select
import stat
import tempfile
import threading
import time
from contextlib import suppress
from queue import Empty, Full, Queue
from typing import IO, BinaryIO

_PATIENCE = 0.5
"""Seconds of waiting, after which what has arrived is transcribed."""
_LIVE_SPEED = 4
"""A source that gives audio more times faster than it plays is not live."""
_CHUNK, _MOST_CHUNKS = 2**13, 2048


class Pipe:
    """A file with no `seek`, for FFmpeg. It keeps a copy of what was read, until `commit`.

    A thread drains a pipe of the system while the model works, since a recorder that cannot write
    drops sound. Any other stream cannot be asked whether more has come, so it is taken to be live.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._read, self._waited = getattr(file, "read1", file.read), 0.0
        self._copy: IO[bytes] | None = tempfile.TemporaryFile()  # noqa: SIM115
        self._failure: BaseException | None = None
        self._next: bytes | None = None
        self._chunks: Queue[bytes] | None = None
        self._closed = threading.Event()
        self.is_waiting = True
        """Whether the next read may have to wait for the source."""
        with suppress(AttributeError, OSError):
            if os.name == "posix" and stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
                self._chunks = Queue(_MOST_CHUNKS)
                threading.Thread(target=self._drain, args=(file, self._chunks), daemon=True).start()

    def read(self, size: int) -> bytes:
        try:
            data = self._read(size) if self._chunks is None else self._take(self._chunks, size)
            if self._copy:
                self._copy.write(data)
        except BaseException as error:  # Ctrl-C cannot pass through FFmpeg.
            self._read, self._chunks, self._failure, data = lambda _: b"", None, error, b""
        return data

    def commit(self, seconds: float = 0) -> None:
        """So much more audio was decoded, so the format can be read in order."""
        self._waited = max(0, self._waited - seconds / _LIVE_SPEED)
        if self._copy:
            self._copy.close()
            self._copy = None

    def whole(self) -> IO[bytes] | None:
        """A copy of it all, unless it was committed. An MP4 file may keep its index at its end."""
        while self._copy and self.read(_CHUNK):
            pass
        if self._failure:
            raise self._failure
        return self._copy

    def close(self) -> None:
        self._closed.set()
        self.commit()

    def _drain(self, file: BinaryIO, chunks: Queue[bytes]) -> None:
        """It never blocks in a read, which would hold the file's lock against its owner."""
        data = None
        while not self._closed.is_set():
            try:
                if data is None and select.select([file], [], [], 0.1)[0]:
                    data = self._read(_CHUNK)
            except (OSError, ValueError) as error:
                self._failure, data = error, b""
            with suppress(Full):
                if data is not None:
                    chunks.put(data, timeout=0.1)
                    if not data:
                        return
                    data = None

    def _take(self, chunks: Queue[bytes], size: int) -> bytes:
        """Some bytes. It then waits a little for more, to tell whether the source is live."""
        chunk = chunks.get() if self._next is None else self._next
        data, self._next, started = chunk[:size], chunk[size:], time.monotonic()
        if data and not self._next:
            try:
                self._next = chunks.get(timeout=_PATIENCE - self._waited)
            except Empty:
                self._next = None
        self._waited += time.monotonic() - started
        self.is_waiting = self._next is None or self._waited >= _PATIENCE
        self._waited *= not self.is_waiting
        return data
