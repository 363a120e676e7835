"""report.html: an audit's verdict, and its most exposed documents."""

import heapq
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from beamstar.auditing.records import AuditedDocument, AuditSummary, ExposedDetail
from beamstar.auditing.report import verdict
from beamstar.report.pages import write_page

_DOCUMENTS = 200  # The report shows the most exposed, up to this many,
_WORDS = 30_000  # and up to about this many words, so that it opens at once.
_LONGEST = 5_000  # Words that are shown of one document.
_DETAILS = 40  # Details that are listed for one document.
_TERMS = 200  # Watched terms that are listed, beside those that were found.
_LIKELY = 0.5  # Without originals, a run is made of pairs whose confidence is at least this,
_SHORTEST_RUN = 3  # and has at least this many words.
_BIDI_CONTROLS = re.compile("[\u202a-\u202e\u2066-\u2069]")


def length_of(record: AuditedDocument) -> int:
    if measures := record.get("measures"):
        return measures["original_length"] or measures["length"]
    return len(record["hypotheses"][0]["tokens"]) if record["hypotheses"] else 0


def _runs_of(record: AuditedDocument) -> list[list[int]]:
    """The spans of recovered tokens that match the original, or else that are likely to."""
    if measures := record.get("measures"):
        return measures["runs"]
    runs, start, probabilities = [], 0, record.get("estimated_confidence", [])
    for is_likely, pairs in groupby(probability >= _LIKELY for probability in probabilities):
        count = len(list(pairs))
        if is_likely and count + 1 >= _SHORTEST_RUN:
            runs.append([start, start + count + 1])
        start += count
    return runs


class Severity(NamedTuple):
    """Orders documents from the least exposed to the most."""

    watched: int
    details: int  # A detail of several words counts three times if it comes back whole.
    longest_run: int
    score: float  # BLEU or else the mean confidence, from 0 to 100.


def severity(record: AuditedDocument) -> Severity:
    exposed = record.get("exposed", [])
    watched = sum(detail["kind"] == "watched" for detail in exposed)
    details = sum(3 if detail["whole"] and len(detail["words"]) > 1 else 1 for detail in exposed)
    if measures := record.get("measures"):
        return Severity(watched, details, measures["longest_run"], measures["bleu"])
    probabilities = record.get("estimated_confidence", [])
    longest = max((stop - start for start, stop in _runs_of(record)), default=0)
    return Severity(
        watched, details, longest, 100 * sum(probabilities) / max(1, len(probabilities))
    )


class MostExposed:
    """Keeps, of the records that pass through it, those that the report may show."""

    def __init__(self) -> None:
        self._heap: list[tuple[Severity, int, AuditedDocument]] = []

    def watch(self, records: Iterable[AuditedDocument]) -> Iterator[AuditedDocument]:
        for position, record in enumerate(records):
            if length_of(record) or record.get("exposed"):
                push = heapq.heappush if len(self._heap) < _DOCUMENTS else heapq.heappushpop
                push(self._heap, (severity(record), -position, record))
            yield record

    def __iter__(self) -> Iterator[AuditedDocument]:
        return (record for *_, record in sorted(self._heap, reverse=True))


class _Segment(NamedTuple):
    is_marked: bool
    tokens: list[tuple[str, bool]]  # Each with whether it is a guess.


class _Shown(NamedTuple):
    id: str
    length: int
    severity: Severity
    details: list[ExposedDetail]
    more_details: int
    segments: list[_Segment]
    original: list[str]  # Cut so that every second part is a detail.
    is_exact: bool
    is_neural: bool


def _escape_bidi(text: str) -> str:
    return _BIDI_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _segments(record: AuditedDocument) -> list[_Segment]:
    """A recovered text, cut where its runs start and end."""
    if not record["hypotheses"]:
        return []
    best, runs = record["hypotheses"][0], _runs_of(record)
    inserted, starts = set(best["inserted"]), {start for start, _ in runs}
    positions = {0, len(best["tokens"]), *(position for run in runs for position in run)}
    cuts = sorted({min(position, _LONGEST) for position in positions})
    return [
        _Segment(
            start in starts,
            [(_escape_bidi(best["tokens"][at]), at in inserted) for at in range(start, stop)],
        )
        for start, stop in pairwise(cuts)
    ]


def _without_parts(exposed: list[ExposedDetail]) -> list[ExposedDetail]:
    """A number that is a word of a date or an address needs no label of its own."""
    within = {w for each in exposed if each["kind"] in ("date", "address") for w in each["words"]}
    return [e for e in exposed if e["kind"] != "number" or not within.issuperset(e["words"])]


def _shown(record: AuditedDocument) -> _Shown:
    exposed = _without_parts(record.get("exposed", []))
    details = sorted(exposed, key=lambda d: (d["kind"] != "watched", not d["whole"]))[:_DETAILS]
    details = [detail | {"text": _escape_bidi(detail["text"])} for detail in details]
    original = _escape_bidi(record.get("original_text", record.get("original", ""))[: 8 * _LONGEST])
    texts = sorted((re.escape(detail["text"]) for detail in details), key=len, reverse=True)
    return _Shown(
        id=_escape_bidi(str(record["id"])),
        length=length_of(record),
        severity=severity(record),
        details=details,
        more_details=len(exposed) - len(details),
        segments=_segments(record),
        original=re.split(rf"(?i)(?<![a-z\d])({'|'.join(texts) or '(?!)'})(?![a-z\d])", original),
        is_exact="measures" in record and record["measures"]["exact"],
        is_neural=record.get("neural", False),
    )


def write_report(path: Path, summary: AuditSummary, records: Iterable[AuditedDocument]) -> None:
    worst, documents, words = MostExposed(), [], 0
    deque(worst.watch(records), maxlen=0)
    for record in worst:
        if words < _WORDS:
            documents.append(_shown(record))
            words += min(length_of(record), _LONGEST)
    guesses = (guess for d in documents for part in d.segments for _, guess in part.tokens)
    write_page(
        path,
        "audit.html",
        has_guesses=any(guesses),
        summary=summary,
        documents=documents,
        verdict=verdict,
        likely=_LIKELY,
        most_terms=_TERMS,
    )
