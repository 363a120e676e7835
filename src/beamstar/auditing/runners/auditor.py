"""Auditing one document, here or in another process."""

from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple, cast

from beamstar.auditing.analyzers.base import Analyzer
from beamstar.auditing.exposure.detector import ExposureDetector, Original
from beamstar.auditing.measures.overlap import measure
from beamstar.auditing.records import AuditedDocument
from beamstar.auditing.tasks import DocumentTask
from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.recovery import confidence
from beamstar.recovery.cancellation import Halt, new_halt
from beamstar.recovery.evidence.recoverer import EvidenceRecoverer, Recovered
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.result import Recovery

_PLAIN = Analyzer()


class AuditorSettings(NamedTuple):
    lm: NgramModel
    options: RecoveryOptions
    analyzer: Analyzer
    detector: ExposureDetector
    can_estimate: bool  # Whether the model knows the language well enough to give a confidence.


class DocumentAuditor:
    """Turns a task into its line of documents.jsonl. It is thread-safe, and can be pickled."""

    def __init__(self, settings: AuditorSettings, jobs: int | None = None) -> None:
        self.settings, self.lm, self.options = settings, settings.lm, settings.options
        self.recoverer = EvidenceRecoverer(self.lm, self.options, jobs)

    def __reduce__(self) -> tuple[type["DocumentAuditor"], tuple[AuditorSettings]]:
        return DocumentAuditor, (self.settings,)

    def __call__(self, task: DocumentTask, halt: Halt | None = None) -> AuditedDocument:
        return self._record(task, self._recover(task, new_halt() if halt is None else halt))

    def audit_batch(self, tasks: list[DocumentTask]) -> list[AuditedDocument]:
        """Recover all, then measure all, so that each stage stays in the processor's cache."""
        found = [self._recover(task, new_halt()) for task in tasks]
        return list(map(self._record, tasks, found))

    def _record(self, task: DocumentTask, found: Recovered) -> AuditedDocument:
        analyzer = self.settings.analyzer if task.is_analyzed else _PLAIN
        found, detector = _joined(found, analyzer), self.settings.detector
        # A hypothesis's own confidence is slow, and knows nothing of the other evidence.
        plain = [replace(each, confidence=()) for each in found.result.hypotheses]
        fields = replace(found.result, hypotheses=plain).to_dict()
        record = cast(AuditedDocument, {"id": task.id, **fields})
        best, original, confidence = next(iter(found.result.hypotheses), None), None, list[float]()
        if task.text is not None and task.original is not None:
            original = Original(task.text, task.original)
            if best:
                record["original"], record["original_text"] = " ".join(task.original), task.text
                record["measures"] = measure(best.tokens, best.inserted, task.original)
        elif best:
            confidence = record["estimated_confidence"] = self._confidence(found)
        # A skipped document's words are exposed all the same.
        tokens = best.tokens if best else None
        record["exposed"], details = detector.in_document(
            analyzer, task.terms, tokens, confidence, original
        )
        if original:
            record["details"] = details
        if task.is_example:
            record["is_example"] = True
        return record

    def _recover(self, task: DocumentTask, halt: Halt) -> Recovered:
        if task.problem:
            return _skipped(task.problem)
        try:
            found = self._search(task, halt)
        except BeamstarError as error:
            return _skipped(str(error))
        except MemoryError:
            return _skipped("its search ran out of memory")
        if not found.result.hypotheses:
            result = found.result
            return _skipped(result.reason or f"its search ended early ({result.stop_reason})")
        return found

    def _search(self, task: DocumentTask, halt: Halt) -> Recovered:
        if task.sequence:
            found = self.recoverer.in_order(task.sequence.tokens, task.evidence.alternatives, halt)
            return found if task.sequence.is_certain else _doubted(found)
        return self.recoverer(
            task.evidence,
            halt,
            is_binary=task.is_binary,
            drops_stop_words=task.drops_stop_words,
            length=task.length or (self.options.length if task.is_analyzed else None),
        )

    def _confidence(self, found: Recovered) -> list[float]:
        """The probability of each adjacent pair; empty if the model does not know the language."""
        if set(found.adjacency_prior) == {1}:
            return [1.0] * len(found.adjacency_prior)
        if not self.settings.can_estimate:
            return []
        best = found.result.hypotheses[0]
        estimates = list(best.confidence) or confidence.estimate(self.lm, best, found.kind)
        pairs = zip_longest(estimates, found.adjacency_prior, fillvalue=0.0)
        return [round(1 - (1 - estimate) * (1 - prior), 3) for estimate, prior in pairs]


def _joined(found: Recovered, analyzer: Analyzer) -> Recovered:
    """The result with its subwords joined into words."""
    hypotheses, adjacency_prior = [], found.adjacency_prior
    for best in found.result.hypotheses:
        words = analyzer.spell(best.tokens)
        if (tokens := tuple(word for _, word in words)) == best.tokens:
            hypotheses.append(best)
            continue
        if adjacency_prior and not hypotheses:
            adjacency_prior = [adjacency_prior[position - 1] for position, _ in words[1:]]
        inserted = tuple(at for at, (position, _) in enumerate(words) if position in best.inserted)
        text = " ".join(tokens)
        hypotheses.append(
            replace(
                best,
                tokens=tokens,
                text=text,
                sentences=(text,),
                inserted=inserted,
                certain=(),
                confidence=(),
            )
        )
    if hypotheses == found.result.hypotheses:
        return found
    return Recovered(replace(found.result, hypotheses=hypotheses), found.kind, adjacency_prior)


def _doubted(found: Recovered) -> Recovered:
    """The result for an order that the model chose, and the index does not prove."""
    hypotheses = [replace(each, certain=()) for each in found.result.hypotheses]
    result = replace(
        found.result, hypotheses=hypotheses, optimal=False, bound=None, stop_reason="finished"
    )
    return Recovered(result, found.kind, [])


def _skipped(reason: str) -> Recovered:
    nothing = Recovery(
        hypotheses=[],
        optimal=False,
        bound=None,
        expanded=0,
        seconds=0.0,
        stop_reason="skipped",
        reason=reason,
    )
    return Recovered(nothing, "counts", [])
