"""An audit's folder. Results are appended in order, so that a run can resume after a kill."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from beamstar.auditing.fingerprint import VERSION, Fingerprint, differences, is_same_method
from beamstar.auditing.records import AuditedDocument, AuditSummary
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.io.writing import check_output, write_atomically

RUN, DOCUMENTS, SUMMARY, REPORT = "run.json", "documents.jsonl", "summary.json", "report.html"
FIRST_PASS, NEURAL_PASS = "first-pass.jsonl", "neural-pass.jsonl"
"""With a neural model, these are appended to, and documents.jsonl is made from them."""

_RESULTS = (DOCUMENTS, SUMMARY, REPORT, FIRST_PASS, NEURAL_PASS)
_LOCK = ".lock"
_ADVICE = "choose another folder, or delete this one"


def write_json(path: Path, value: Mapping[str, object]) -> None:
    with write_atomically(path, private=True) as stream:
        stream.write(_encode(value, indent=1))


def _encode(value: Mapping[str, object], indent: int | None = None) -> bytes:
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, indent=indent)
    return text.encode(errors="backslashreplace") + b"\n"  # As JSON escapes a lone surrogate.


def write_records(path: Path, records: Iterable[AuditedDocument]) -> None:
    with write_atomically(path, private=True) as stream:
        stream.writelines(map(_encode, records))


def read_records(path: Path) -> Iterator[AuditedDocument]:
    with open(path, "rb") as stream:
        yield from map(json.loads, stream)


def finished_summary(folder: Path) -> AuditSummary | None:
    """The summary of the audit in `folder`, if it has one and every document that it counts."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
        if summary["version"] > VERSION:
            raise BeamstarError(f"{folder} holds an audit that needs a newer beamstar")
        if summary.get("figures_only"):
            return summary
        records = read_records(folder / DOCUMENTS)
        is_whole = sum("id" in record for record in records) == summary["documents"]
    except BeamstarError:
        raise
    except (OSError, ValueError, LookupError, TypeError):
        return None
    return summary if is_whole else None


class RecordLog:
    """A JSON Lines file that is open for appending. It already holds `done` records."""

    def __init__(self, stream: BinaryIO, ids: Iterable[int | str]) -> None:
        self._stream, self.done = stream, 0
        stream.seek(end := 0)
        for line, id in zip(stream, ids, strict=False):
            if not _is_record_of(line, id):
                break
            self.done, end = self.done + 1, end + len(line)
        stream.truncate(end)

    def append(self, record: AuditedDocument) -> None:
        self._stream.write(_encode(record))
        self._stream.flush()


def _is_record_of(line: bytes, id: int | str) -> bool:
    try:
        return line.endswith(b"\n") and json.loads(line)["id"] == id
    except (ValueError, LookupError, TypeError):
        return False


@contextmanager
def open_log(path: Path, ids: Iterable[int | str]) -> Iterator[RecordLog]:
    """Keep the records of `path` that are whole and in the order of `ids`, and append to them."""
    with open(path, "a+b", opener=partial(os.open, mode=0o600)) as stream:
        path.chmod(0o600)  # It may have been there already.
        yield RecordLog(stream, ids)
        os.fsync(stream.fileno())


@contextmanager
def locked(folder: Path, run: Fingerprint, inputs: Sequence[FilePath]) -> Iterator[None]:
    """Start or resume the audit that `run` describes, and keep other processes out of it."""
    with _reporting_errors(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)  # It will hold recovered text.
        for name in (RUN, _LOCK, *_RESULTS):
            check_output(folder / name, inputs)
        with FileLock(folder / _LOCK, timeout=0):
            if finished_by_another_release(folder, run):  # After the caller's own check.
                raise BeamstarError(f"{folder}: another audit has just written to this folder")
            if not (folder / RUN).exists():
                write_json(folder / RUN, run)
            yield


def prepare_for_figures(folder: Path, inputs: Sequence[FilePath]) -> None:
    """Make a folder that is to hold no recovered text. Only earlier figures may be replaced."""
    with _reporting_errors(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        earlier = finished_summary(folder)
        replaced = (SUMMARY, REPORT) if earlier and earlier.get("figures_only") else ()
        for name in _RESULTS:
            if name not in replaced and (folder / name).exists():
                raise BeamstarError(f"{folder} holds a {name}, which may hold text; {_ADVICE}")
        for name in (SUMMARY, REPORT):
            check_output(folder / name, inputs)


@contextmanager
def _reporting_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except Timeout:
        raise BeamstarError(f"{folder}: another audit is writing to this folder") from None
    except OSError as error:
        raise BeamstarError(f"cannot write to {folder}: {error.strerror or error}") from error


def finished_by_another_release(folder: Path, run: Fingerprint) -> AuditSummary | None:
    """The summary, if another release finished this audit; None if `run` may write to the folder.

    A folder that holds anything else is refused.
    """
    with _reporting_errors(folder):
        earlier = _earlier_run(folder)
    if earlier is None:
        return None
    is_resumable = is_same_method(earlier, run)
    summary = None if is_resumable else finished_summary(folder)
    if summary and summary["model"] == "default" and run["default_model"]:
        earlier["model"] = run["model"]  # Each release has its own.
    if differing := differences(earlier, run):
        opening = "; beamstar.Audit.open reads it as it is" if summary else ""
        raise BeamstarError(
            f"{folder} holds a different audit (they differ in: {', '.join(differing)}); "
            f"{_ADVICE}{opening}"
        )
    if not is_resumable and summary is None:
        raise BeamstarError(
            f"{folder} holds an unfinished audit by another release of beamstar "
            f"({earlier.get('beamstar')}), whose results cannot be mixed with this one's; finish "
            f"it with that release, {_ADVICE}"
        )
    return summary


def _earlier_run(folder: Path) -> Fingerprint | None:
    if not (folder / RUN).exists():
        for name in _RESULTS:
            if (folder / name).exists():
                raise BeamstarError(f"{folder} holds a {name} that is not of this audit; {_ADVICE}")
        return None
    try:
        return dict(json.loads((folder / RUN).read_bytes()))
    except (ValueError, TypeError):
        raise BeamstarError(f"{folder / RUN} is not an audit's; {_ADVICE}") from None
