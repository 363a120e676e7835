"""Auditing one document, here or in another process."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, cast

from beamstar._support.parallel import count_jobs
from beamstar.auditing.measures import confidence
from beamstar.auditing.measures.overlap import measure
from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.recovery.cancellation import Halt
from beamstar.recovery.options import Kind, RecoveryOptions
from beamstar.recovery.recoverer import Recoverer
from beamstar.recovery.result import Recovery
from beamstar.report.audit.records import AuditedDocument
from beamstar.search.scorer import Scorer

_BATCH_WORDS = 600  # Enough to outweigh the cost of a task, and little to lose with a worker.


class AuditCase(NamedTuple):
    """A document that is ready to be recovered."""

    id: int | str
    kind: Kind
    bag: Counter[str]
    original: list[str] | None = None
    problem: str | None = None  # Why it is skipped.


Runner = Callable[[Iterable[AuditCase]], Iterator[AuditedDocument]]
"""Gives the records of some cases, in order."""


def batches(cases: Iterable[AuditCase]) -> Iterator[list[AuditCase]]:
    """The cases in lists that are worth sending to another process."""
    batch, words = [], 0
    for case in cases:
        batch.append(case)
        words += 1 + case.bag.total()
        if words >= _BATCH_WORDS:
            yield batch
            batch, words = [], 0
    if batch:
        yield batch


class Examiner:
    """Turns a case into its line of documents.jsonl, from any thread. It can be pickled."""

    def __init__(self, lm: NgramModel, options: RecoveryOptions, jobs: int | None = None) -> None:
        self.lm, self.options, self._jobs = lm, options, jobs
        self._recoverers: dict[Kind, Recoverer] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["Examiner"], tuple[NgramModel, RecoveryOptions]]:
        return Examiner, (self.lm, self.options)

    @cached_property
    def _neural(self) -> Scorer | None:
        """The neural model, if there is one, which the kinds share."""
        if self.options.neural is None:
            return None
        from beamstar.recovery.neural.loading import load_causal

        return load_causal(self.options.neural, count_jobs(self._jobs))

    def recoverer(self, kind: Kind) -> Recoverer:
        with self._lock:
            if kind not in self._recoverers:
                length = self.options.length if kind == self.options.kind else None
                options = replace(self.options, kind=kind, length=length, neural=self._neural)
                self._recoverers[kind] = Recoverer(self.lm, options, self._jobs)
            return self._recoverers[kind]

    def __call__(self, case: AuditCase, halt: Halt | None = None) -> AuditedDocument:
        if case.problem:
            return _skipped(case, case.problem)
        recoverer = self.recoverer(case.kind)
        try:
            result = recoverer(case.bag, halt)
        except BeamstarError as error:
            return _skipped(case, str(error))
        except MemoryError:
            return _skipped(case, "its search ran out of memory")
        if not result.hypotheses:
            return _skipped(case, result.reason or f"its search ended early ({result.stop_reason})")
        best, record = result.hypotheses[0], _record(case, result)
        if case.original is None:
            record["estimated_confidence"] = confidence.estimate(self.lm, best, case.kind, case.bag)
        else:
            record["original"] = " ".join(case.original)
            record["measures"] = measure(best.tokens, best.inserted, case.original)
        return record


def _skipped(case: AuditCase, reason: str) -> AuditedDocument:
    nothing = Recovery(
        hypotheses=[],
        optimal=False,
        bound=None,
        expanded=0,
        seconds=0.0,
        stop_reason="skipped",
        reason=reason,
    )
    return _record(case, nothing)


def _record(case: AuditCase, result: Recovery) -> AuditedDocument:
    return cast(AuditedDocument, {"id": case.id, **result.to_dict()})
