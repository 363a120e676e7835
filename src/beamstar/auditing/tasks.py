"""The work of auditing one document, in a form that can be sent to another process."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from beamstar.auditing.inference.positions import TokenSequence
from beamstar.auditing.records import AuditedDocument
from beamstar.recovery.evidence.facts import Evidence

_BATCH_WORDS = 600  # Enough to outweigh the cost of sending, and little to redo after a crash.


class DocumentTask(NamedTuple):
    id: int | str
    evidence: Evidence
    terms: Sequence[str]  # As the index stores them.
    text: str | None = None  # The original text.
    original: list[str] | None = None  # The original's tokens.
    is_binary: bool = False
    drops_stop_words: bool = False
    length: int | None = None
    sequence: TokenSequence | None = None  # Its terms in order, where the index keeps that.
    is_example: bool = False  # Whether the recipient already knows its text.
    is_analyzed: bool = True  # False for the plain words that a defence is tried on.
    problem: str | None = None  # Why it is skipped.


Runner = Callable[[Iterable[DocumentTask]], Iterator[AuditedDocument]]
"""Gives the records of some tasks, in order."""


def batches(tasks: Iterable[DocumentTask]) -> Iterator[list[DocumentTask]]:
    """The tasks in lists that are large enough to send to another process."""
    batch, words = [], 0
    for task in tasks:
        batch.append(task)
        words += 1 + len(task.terms)
        if words >= _BATCH_WORDS:
            yield batch
            batch, words = [], 0
    if batch:
        yield batch
