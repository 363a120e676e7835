"""An audit's folder. Results are appended in order, so that a run can resume after a kill."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from beamstar._support.files import write_atomically
from beamstar.errors import BeamstarError

RUN, DOCUMENTS, SUMMARY, REPORT = "run.json", "documents.jsonl", "summary.json", "report.html"
VERSION = 1

_LOCK = ".lock"


def write_json(path: Path, value: Any) -> None:
    with write_atomically(path) as stream:
        stream.write(_encode(value, indent=1))


def _encode(value: Any, **options: Any) -> bytes:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, **options)
    return text.encode(errors="backslashreplace") + b"\n"  # As JSON escapes a lone surrogate.


def read_records(folder: Path) -> Iterator[dict[str, Any]]:
    with open(folder / DOCUMENTS, "rb") as stream:
        yield from map(json.loads, stream)


class Journal:
    """documents.jsonl, open for the records after the first `done`."""

    def __init__(self, stream: BinaryIO, ids: Iterable[int | str]) -> None:
        self._stream, self.done = stream, 0
        stream.seek(end := 0)
        for line, id in zip(stream, ids, strict=False):
            if not _is_record_of(line, id):
                break
            self.done, end = self.done + 1, end + len(line)
        stream.truncate(end)

    def append(self, record: dict[str, Any]) -> None:
        self._stream.write(_encode(record))
        self._stream.flush()


def _is_record_of(line: bytes, id: int | str) -> bool:
    try:
        return line.endswith(b"\n") and json.loads(line)["id"] == id
    except (ValueError, LookupError, TypeError):
        return False


@contextmanager
def open_journal(folder: Path, run: dict[str, Any], ids: Iterable[int | str]) -> Iterator[Journal]:
    """Start or resume the audit that `run` describes, and keep other processes out of it."""
    run = json.loads(json.dumps({"version": VERSION, **run}))
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)  # It will hold recovered text.
        _check_is_ours(folder, run)
        with FileLock(folder / _LOCK, timeout=0):
            _check_is_ours(folder, run)
            if not (folder / RUN).exists():
                write_json(folder / RUN, run)
            with open(folder / DOCUMENTS, "a+b") as stream:
                yield Journal(stream, ids)
                os.fsync(stream.fileno())
    except Timeout:
        raise BeamstarError(f"{folder}: another audit is writing to this folder") from None
    except OSError as error:
        raise BeamstarError(f"cannot write to {folder}: {error.strerror or error}") from error


def _check_is_ours(folder: Path, run: dict[str, Any]) -> None:
    advice = "choose another folder, or delete this one"
    if not (folder / RUN).exists():
        for name in (DOCUMENTS, SUMMARY, REPORT):
            if (folder / name).exists():
                raise BeamstarError(f"{folder} holds a {name} that is not of this audit; {advice}")
        return
    try:
        earlier = dict(json.loads((folder / RUN).read_bytes()))
    except (ValueError, TypeError):
        raise BeamstarError(f"{folder / RUN} is not an audit's; {advice}") from None
    if differing := [key for key in run if earlier.get(key) != run[key]]:
        raise BeamstarError(
            f"{folder} holds a different audit (they differ in: {', '.join(differing)}); {advice}"
        )
