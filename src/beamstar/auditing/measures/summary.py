"""Summing up documents.jsonl in one pass."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from beamstar.auditing.exposure.tally import ExposureTally
from beamstar.auditing.measures.overlap import OverlapTotals
from beamstar.auditing.records import (
    AuditedDocument,
    ComparedFigures,
    DocumentTotals,
    SkippedDocument,
)
from beamstar.auditing.report.page import length_of

CAUTION = (
    "A failed recovery does not show that an index is safe: a better model, or knowledge of the "
    "texts, recovers more."
)

_LENGTHS = (5, 10, 15, 20, 30, 50, 100, 250, 1000)  # The most words of each group but the last.
_MOST_SKIPS = 20


@dataclass
class _DocumentGroup:
    """Some documents, measured against their originals or else estimated."""

    documents: int = 0
    recovered: OverlapTotals = field(default_factory=OverlapTotals)
    baseline: OverlapTotals = field(default_factory=OverlapTotals)
    pairs: int = 0
    is_estimated: bool = True
    expected_right: float = 0.0
    right_by_chance: float = 0.0

    def add(self, record: AuditedDocument) -> None:
        self.documents += 1
        if measures := record.get("measures"):
            self.recovered.add(measures, measures["original_length"])
            self.baseline.add(measures["baseline"], measures["original_length"])
        else:
            probabilities = record["estimated_confidence"]
            self.is_estimated &= len(probabilities) == length_of(record) - 1
            self.pairs += len(probabilities)
            self.expected_right += sum(probabilities)
            self.right_by_chance += len(probabilities) / (len(probabilities) + 1)

    def to_dict(self, measured: bool) -> ComparedFigures:
        if measured:
            return {**self.recovered.to_dict(), "baseline": self.baseline.to_dict()}
        if not self.is_estimated:
            return {"estimated_pairs_right": None, "baseline": {"estimated_pairs_right": None}}
        pairs = max(1, self.pairs)
        return {
            "estimated_pairs_right": self.expected_right / pairs,
            "baseline": {"estimated_pairs_right": self.right_by_chance / pairs},
        }


def summarize(
    records: Iterable[AuditedDocument], measured: bool, exposure: ExposureTally
) -> DocumentTotals:
    whole, by_length = _DocumentGroup(), defaultdict[int, _DocumentGroup](_DocumentGroup)
    documents = skipped = proved = known = 0
    seconds, skips = 0.0, list[SkippedDocument]()
    for record in records:
        exposure.add(record["exposed"])
        documents, seconds = documents + 1, seconds + record["seconds"]
        if not record["hypotheses"]:
            skipped += 1
            if len(skips) < _MOST_SKIPS:
                skips.append({"id": record["id"], "reason": record["reason"]})
        elif record.get("is_example"):
            known += 1
        elif length := length_of(record):
            proved += record["optimal"]
            whole.add(record)
            by_length[bisect_left(_LENGTHS, length)].add(record)
    return {
        "documents": documents,
        "recovered": whole.documents,
        "empty": documents - skipped - known - whole.documents,
        "known_documents": known,
        "skipped": skipped,
        "first_skipped": skips,
        "proved": proved / max(1, whole.documents),
        "seconds": seconds,
        "measured": measured,
        **whole.to_dict(measured),
        "by_length": [
            {
                "shortest": (0, *_LENGTHS)[position] + 1,
                "longest": (*_LENGTHS, None)[position],
                "documents": group.documents,
                **group.to_dict(measured),
            }
            for position, group in sorted(by_length.items())
        ],
    }
