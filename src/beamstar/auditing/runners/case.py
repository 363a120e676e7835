"""A document that is ready to be recovered."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from beamstar.auditing.records import AuditedDocument
from beamstar.recovery.evidence.facts import Evidence

_BATCH_WORDS = 600  # Enough to outweigh the cost of a task, and little to lose with a worker.


class AuditCase(NamedTuple):
    id: int | str
    evidence: Evidence
    terms: Sequence[str]  # As the index stores them.
    text: str | None = None  # The original,
    original: list[str] | None = None  # and its tokens.
    is_binary: bool = False
    drops_stop_words: bool = False
    length: int | None = None
    is_sequence: bool = False  # Whether `terms` are its tokens, in order.
    is_analyzed: bool = True  # False for the plain words that a defence is tried on.
    problem: str | None = None  # Why it is skipped.


Runner = Callable[[Iterable[AuditCase]], Iterator[AuditedDocument]]
"""Gives the records of some cases, in order."""


def batches(cases: Iterable[AuditCase]) -> Iterator[list[AuditCase]]:
    """The cases in lists that are worth sending to another process."""
    batch, words = [], 0
    for case in cases:
        batch.append(case)
        words += 1 + len(case.terms)
        if words >= _BATCH_WORDS:
            yield batch
            batch, words = [], 0
    if batch:
        yield batch
