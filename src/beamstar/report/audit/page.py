"""report.html: an audit's findings, and its most exposed documents."""

import heapq
from collections.abc import Iterable
from itertools import accumulate, groupby, pairwise
from pathlib import Path

from beamstar.report.audit.records import AuditedDocument, AuditSummary
from beamstar.report.audit.verdict import findings, share
from beamstar.report.pages import write_page

_DOCUMENTS = 200  # The report shows the most exposed, up to this many,
_WORDS = 30_000  # and up to about this many words, so that it opens at once.
_LIKELY = 0.5  # Without originals, a run is made of pairs whose confidence is at least this,
_SHORTEST_RUN = 3  # and has at least so many words.


def length_of(record: AuditedDocument) -> int:
    if measures := record.get("measures"):
        return measures["original_length"] or measures["length"]
    return len(record["hypotheses"][0]["tokens"]) if record["hypotheses"] else 0


def runs_of(record: AuditedDocument) -> list[list[int]]:
    """The spans of recovered tokens that match the original, or else that are likely to."""
    if measures := record.get("measures"):
        return measures["runs"]
    runs, start = [], 0
    for is_likely, pairs in groupby(chance >= _LIKELY for chance in record["estimated_confidence"]):
        count = len(list(pairs))
        if is_likely and count + 1 >= _SHORTEST_RUN:
            runs.append([start, start + count + 1])
        start += count
    return runs


def exposure(record: AuditedDocument) -> tuple[int, float]:
    """The longest run, and BLEU or else the mean confidence, from 0 to 100."""
    if measures := record.get("measures"):
        return measures["longest_run"], measures["bleu"]
    chances = record["estimated_confidence"]
    longest = max((stop - start for start, stop in runs_of(record)), default=0)
    return longest, 100 * sum(chances) / max(1, len(chances))


def most_exposed(records: Iterable[AuditedDocument], count: int) -> list[AuditedDocument]:
    return heapq.nlargest(count, filter(length_of, records), key=exposure)


def _segments(record: AuditedDocument) -> list[dict[str, object]]:
    """A recovered text, cut where its runs start and end."""
    best, runs = record["hypotheses"][0], runs_of(record)
    inserted, starts = set(best["inserted"]), {start for start, _ in runs}
    cuts = sorted({0, len(best["tokens"]), *(place for run in runs for place in run)})
    return [
        {
            "marked": start in starts,
            "tokens": [(best["tokens"][at], at in inserted) for at in range(start, stop)],
        }
        for start, stop in pairwise(cuts)
    ]


def write_report(path: Path, summary: AuditSummary, documents: Iterable[AuditedDocument]) -> None:
    records = most_exposed(documents, _DOCUMENTS)
    lengths = list(map(length_of, records))
    shown = [
        {
            "id": record["id"],
            "length": length,
            "exposure": exposure(record),
            "segments": _segments(record),
            "original": record.get("original"),
            "exact": "measures" in record and record["measures"]["exact"],
        }
        for record, length, before in zip(records, lengths, accumulate([0, *lengths]), strict=False)
        if before < _WORDS
    ]
    write_page(
        path,
        "audit.html",
        summary=summary,
        findings=findings(summary),
        documents=shown,
        share=share,
        likely=_LIKELY,
    )
