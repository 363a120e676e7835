"""Reading a file that comes only once and in order, and noticing when it is live."""

import select
import shutil
import tempfile
import time
from typing import IO, BinaryIO

_PATIENCE = 0.5
"""Seconds of waiting, after which what has arrived is transcribed."""
_LIVE_SPEED = 4
"""A source that gives audio more times faster than it plays is not live."""


class Pipe:
    """A file with no `seek`, for FFmpeg. It keeps a copy of what was read, until `commit`."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._waited = file, 0.0
        self._copy: IO[bytes] | None = tempfile.TemporaryFile()  # noqa: SIM115
        self._interruption: BaseException | None = None
        self.is_waiting = False
        """Whether the next read would have to wait for the source."""

    def read(self, size: int) -> bytes:
        try:
            data = (
                b"" if self._interruption else getattr(self._file, "read1", self._file.read)(size)
            )
            if self._copy:
                self._copy.write(data)
            self.is_waiting = self._runs_dry()
        except BaseException as error:  # Ctrl-C cannot pass through FFmpeg.
            data, self._interruption = b"", error
        return data

    def raise_if_interrupted(self) -> None:
        if self._interruption:
            raise self._interruption

    def commit(self, seconds: float = 0) -> None:
        """So much more audio was decoded, so the format can be read in order."""
        self._waited = max(0, self._waited - seconds / _LIVE_SPEED)
        if self._copy:
            self._copy.close()
            self._copy = None

    def whole(self) -> IO[bytes] | None:
        """A copy of it all, unless it was committed. An MP4 file may keep its index at its end."""
        self.raise_if_interrupted()
        if self._copy:
            shutil.copyfileobj(self._file, self._copy)
        return self._copy

    def _runs_dry(self) -> bool:
        started = time.monotonic()
        try:
            select.select([self._file], [], [], _PATIENCE - self._waited)
        except (OSError, TypeError, ValueError):  # It cannot be asked, so it is taken to be live.
            return True
        self._waited += time.monotonic() - started
        if is_dry := self._waited >= _PATIENCE:
            self._waited = 0
        return is_dry
