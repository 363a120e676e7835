"""Auditing one document, here or in another process."""

from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple, cast

from beamstar.auditing.analyzers.base import Analyzer
from beamstar.auditing.exposure.detector import ExposureDetector
from beamstar.auditing.measures.overlap import measure
from beamstar.auditing.records import AuditedDocument
from beamstar.auditing.runners.case import AuditCase
from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.recovery import confidence
from beamstar.recovery.cancellation import Halt, new_halt
from beamstar.recovery.evidence.recoverer import EvidenceRecoverer, Recovered
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.result import Recovery

_PLAIN = Analyzer()


class ExaminerSettings(NamedTuple):
    lm: NgramModel
    options: RecoveryOptions
    analyzer: Analyzer
    detector: ExposureDetector
    estimates: bool  # Whether the model knows the language well enough to give a confidence.


class Examiner:
    """Turns a case into its line of documents.jsonl, from any thread. It can be pickled."""

    def __init__(self, settings: ExaminerSettings, jobs: int | None = None) -> None:
        self.settings, self.lm, self.options = settings, settings.lm, settings.options
        self.searches = EvidenceRecoverer(self.lm, self.options, jobs)

    def __reduce__(self) -> tuple[type["Examiner"], tuple[ExaminerSettings]]:
        return Examiner, (self.settings,)

    def __call__(self, case: AuditCase, halt: Halt | None = None) -> AuditedDocument:
        return self._record(case, self._recover(case, new_halt() if halt is None else halt))

    def examine_all(self, cases: list[AuditCase]) -> list[AuditedDocument]:
        """Each stage for all the cases in turn, which keeps its code in the processor's cache."""
        found = [self._recover(case, new_halt()) for case in cases]
        return list(map(self._record, cases, found))

    def _record(self, case: AuditCase, found: Recovered) -> AuditedDocument:
        analyzer = self.settings.analyzer if case.is_analyzed else _PLAIN
        found, detector = _joined(found, analyzer), self.settings.detector
        # A hypothesis's own confidence is slow, and knows nothing of the other evidence.
        plain = [replace(each, confidence=()) for each in found.result.hypotheses]
        fields = replace(found.result, hypotheses=plain).to_dict()
        record = cast(AuditedDocument, {"id": case.id, **fields})
        best, holds = next(iter(found.result.hypotheses), None), analyzer.holder(case.terms)
        if case.text is not None and case.original is not None:
            tokens = best.tokens if best else ()
            confirmed = analyzer.confirms(case.terms, case.original)
            record["exposed"], record["details"] = detector.in_original(
                self.lm, case.text, lambda word: holds(word) or word in confirmed, tokens
            )
            if best:
                record["original"], record["original_text"] = " ".join(case.original), case.text
                record["measures"] = measure(best.tokens, best.inserted, case.original)
        elif best:
            chances = record["estimated_confidence"] = self._confidence(found)
            record["exposed"] = detector.in_recovery(self.lm, best.tokens, chances, holds)
        else:  # Its words are exposed all the same.
            record["exposed"] = detector.in_recovery(self.lm, case.terms, (), holds)
        return record

    def _recover(self, case: AuditCase, halt: Halt) -> Recovered:
        if case.problem:
            return _skipped(case.problem)
        try:
            found = self._search(case, halt)
        except BeamstarError as error:
            return _skipped(str(error))
        except MemoryError:
            return _skipped("its search ran out of memory")
        if not found.result.hypotheses:
            result = found.result
            return _skipped(result.reason or f"its search ended early ({result.stop_reason})")
        return found

    def _search(self, case: AuditCase, halt: Halt) -> Recovered:
        if case.is_sequence:
            return self.searches.in_order(case.terms, case.evidence.alternatives, halt)
        return self.searches(
            case.evidence,
            halt,
            is_binary=case.is_binary,
            drops_stop_words=case.drops_stop_words,
            length=case.length or (self.options.length if case.is_analyzed else None),
        )

    def _confidence(self, found: Recovered) -> list[float]:
        """For each joint; or for none, where the model cannot judge."""
        if set(found.adjacency_prior) == {1}:
            return [1.0] * len(found.adjacency_prior)
        if not self.settings.estimates:
            return []
        best = found.result.hypotheses[0]
        chances = list(best.confidence) or confidence.estimate(self.lm, best, found.kind)
        joints = zip_longest(chances, found.adjacency_prior, fillvalue=0.0)
        return [round(1 - (1 - chance) * (1 - told), 3) for chance, told in joints]


def _joined(found: Recovered, analyzer: Analyzer) -> Recovered:
    """The result with its subwords joined into words."""
    hypotheses, told = [], found.adjacency_prior
    for best in found.result.hypotheses:
        words = analyzer.spell(best.tokens)
        if (tokens := tuple(word for _, word in words)) == best.tokens:
            hypotheses.append(best)
            continue
        if told and not hypotheses:
            told = [told[place - 1] for place, _ in words[1:]]
        inserted = tuple(at for at, (place, _) in enumerate(words) if place in best.inserted)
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
    return Recovered(replace(found.result, hypotheses=hypotheses), found.kind, told)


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
