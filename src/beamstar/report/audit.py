"""`audit`: recover an index's documents, and write a report that can be shown to others."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from beamstar._support.files import FilePath
from beamstar.auditing import journal
from beamstar.auditing.index import ReadOptions
from beamstar.auditing.measures import summary
from beamstar.auditing.run import Request, run_audit
from beamstar.errors import BeamstarError
from beamstar.recovery.options import RecoveryOptions
from beamstar.report.pages import write_page

_DOCUMENTS = 200  # The report shows the most exposed, up to this many,
_WORDS = 30_000  # and up to about this many words, so that it opens at once.


@dataclass(frozen=True)
class Audit:
    """A finished audit. Its folder holds documents.jsonl, summary.json and report.html."""

    folder: Path
    summary: dict[str, Any]

    @property
    def report(self) -> Path:
        return self.folder / journal.REPORT

    def documents(self) -> Iterator[dict[str, Any]]:
        """Each line of documents.jsonl."""
        yield from journal.read_records(self.folder)

    def texts(self) -> list[str | None]:
        """Each document's recovered text; None for one that was skipped."""
        found = (record["hypotheses"] for record in self.documents())
        return [hypotheses[0]["text"] if hypotheses else None for hypotheses in found]

    def __str__(self) -> str:
        return "\n".join([*findings(self.summary), self.summary["caution"]])


def audit(
    matrix: Any,
    vectorizer: Any = None,
    originals: Any = None,
    *,
    output: FilePath | None = None,
    **settings: Any,
) -> Audit:
    """Show how much text an index gives away.

    `matrix` has a row a document, or is an index's file. `vectorizer` is the fitted one that made
    it, or its vocabulary. `originals` are the texts, to measure against. `settings` are the
    command's options, such as `sample`, `kind` and `lm`. An audit that `output` holds is resumed;
    without `output`, the files last for as long as the result does.
    """
    parts: list[dict[str, Any]] = [
        {field.name: settings.pop(field.name) for field in fields(part) if field.name in settings}
        for part in (ReadOptions, RecoveryOptions)
    ]
    if vectorizer is not None and parts[0].setdefault("vocabulary", vectorizer) is not vectorizer:
        raise BeamstarError("give a vectorizer or a vocabulary, not both")
    options = {name: value for name, value in parts[1].items() if value is not None}
    request = Request(
        index=matrix,
        reading=ReadOptions(**parts[0]),
        originals=originals,
        options=options,
        **settings,
    )
    folder = Path(tempfile.mkdtemp(prefix="beamstar-audit-") if output is None else output)
    try:
        found = Audit(folder, run_audit(request, folder))
        write_report(found)
    except BaseException:
        if output is None:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    if output is None:
        weakref.finalize(found, shutil.rmtree, folder, ignore_errors=True)
    return found


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def share(value: float) -> str:
    """A percentage that rounds nothing to none or to all."""
    return "under 1%" if 0 < value < 0.005 else "over 99%" if 0.995 <= value < 1 else f"{value:.0%}"


def findings(found: dict[str, Any]) -> list[str]:
    """A summary in plain sentences."""
    documents, baseline = _count(found["recovered"], "document"), found["baseline"]
    if found["documents"] < found["index_documents"]:
        documents += f" (a sample of {found['index_documents']:,})"
    if not found["recovered"]:
        lines = ["No document could be audited."]
    elif found["measured"]:
        lines = [
            f"Of {documents}, {share(found['exact'])} came back word for word.",
            f"A random order of the same words gets {share(baseline['exact'])} right.",
            f"The longest run recovered verbatim has {_count(found['longest_run'], 'word')}. A "
            f"document's longest has {found['mean_longest_run']:.1f} on average, against "
            f"{baseline['mean_longest_run']:.1f} in a random order.",
            f"BLEU is {found['bleu']:.1f} out of 100, against {baseline['bleu']:.1f}.",
        ]
    else:
        lines = [
            f"In {documents}, an estimated {share(found['estimated_pairs_right'])} of adjacent "
            f"words are back side by side. A random order gets about "
            f"{share(baseline['estimated_pairs_right'])}.",
            "That is an estimate, calibrated on other English text. The originals would give a "
            "measure.",
        ]
    if found["order_leak"]:
        lines.append("The index also gives away word order with no search at all.")
    if found["skipped"]:
        lines.append(f"Skipped {_count(found['skipped'], 'document')}.")
    return lines


def _segments(record: dict[str, Any]) -> list[dict[str, Any]]:
    """A recovered text, cut where its runs start and end."""
    best, runs = record["hypotheses"][0], summary.runs_of(record)
    inserted, starts = set(best["inserted"]), {start for start, _ in runs}
    cuts = sorted({0, len(best["tokens"]), *(place for run in runs for place in run)})
    return [
        {
            "marked": start in starts,
            "tokens": [(best["tokens"][at], at in inserted) for at in range(start, stop)],
        }
        for start, stop in pairwise(cuts)
    ]


def write_report(found: Audit) -> None:
    records = summary.most_exposed(found.documents(), _DOCUMENTS)
    lengths = list(map(summary.length_of, records))
    shown = [
        {
            "id": record["id"],
            "length": length,
            "exposure": summary.exposure(record),
            "segments": _segments(record),
            "original": record.get("original"),
            "exact": record.get("measures", {}).get("exact", False),
        }
        for record, length, before in zip(records, lengths, accumulate([0, *lengths]), strict=False)
        if before < _WORDS
    ]
    write_page(
        found.report,
        "audit.html",
        summary=found.summary,
        findings=findings(found.summary),
        documents=shown,
        share=share,
        likely=summary.LIKELY,
    )
