"""What comes back for a recipient who already knows a few of the documents."""

import json
import random
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from beamstar._support.parallel import count_jobs
from beamstar._support.progress import Advance, no_advance
from beamstar.auditing.measures.defences import limit_sample
from beamstar.auditing.measures.overlap import OverlapTotals
from beamstar.auditing.records import AuditedDocument, RecipientRow
from beamstar.auditing.runners.auditor import DocumentAuditor
from beamstar.ngram.text import fold
from beamstar.recovery.cancellation import map_cancellable

if TYPE_CHECKING:
    from beamstar.auditing.preparation import IndexRow, PreparedAudit

_FEW, _MOST = 3, 10_000  # The documents that one recipient knows, and the most that the other does.


def try_recipients(audit: "PreparedAudit", stored: Iterable[bytes]) -> list[RecipientRow]:
    """One recipient knows three documents, and one a tenth. `stored` is documents.jsonl."""
    options, total, originals = audit.request.options, audit.stats.documents, audit.originals
    if not originals or not options.recipient_sample:
        return []
    rng, tenth = random.Random(f"recipients {options.seed}"), min(total // 10, _MOST)
    drawn = rng.sample(range(total), min(total, max(tenth, _FEW) + 100))  # Some may be empty.
    others = rng.sample(
        audit.positions(), min(audit.total, tenth + _FEW + 3 * options.recipient_sample)
    )
    rows = {row.position: row for row in audit.rows({*drawn, *others})}

    def tokens(position: int) -> str:
        return " ".join(originals.tokens(rows[position].text or "", rows[position].terms))

    known = [text for text in map(tokens, drawn) if text]
    seen = set(map(fold, known[: max(tenth, _FEW)]))  # A copy of a known text is no test.
    unseen = (rows[position] for position in others if fold(tokens(position)) not in seen)
    tasks = (audit.task(row, audit.profile)._replace(id=row.position) for row in unseen)
    tasks = (task for task in tasks if not task.is_example)
    sample = limit_sample(tasks, options.recipient_sample)[: options.recipient_sample]
    chosen = {int(task.id) for task in sample}
    lines = zip(audit.positions(), stored, strict=True)
    unaided = _measures(json.loads(line) for position, line in lines if position in chosen)
    if not unaided.documents:
        return []
    found: list[RecipientRow] = []
    counts = sorted({min(count, len(known)) for count in (_FEW, max(tenth, _FEW))})
    with options.progress("Trying recipients", len(counts) * len(sample)) as advance:
        for count in counts:
            records = _recover(audit, known[:count], [rows[int(task.id)] for task in sample])
            aided = _measures(records, advance)
            found.append(
                {
                    "known": count,
                    "documents": aided.documents,
                    "unaided": unaided.to_dict(),
                    **aided.to_dict(),
                }
            )
    return found


def _recover(
    audit: "PreparedAudit", known: list[str], rows: list["IndexRow"]
) -> Iterator[AuditedDocument]:
    examples = [*map(audit.example_tokens, audit.examples), *known]
    profile = audit.profile.knowing(list(dict.fromkeys(" ".join(examples).split())))
    settings = audit.auditor.settings
    options = replace(settings.options, examples=examples)
    auditor = DocumentAuditor(settings._replace(options=options, analyzer=profile.analyzer))
    tasks = (audit.task(row, profile) for row in rows)
    return map_cancellable(auditor, tasks, count_jobs(audit.request.options.jobs))


def _measures(records: Iterable[AuditedDocument], advance: Advance = no_advance) -> OverlapTotals:
    totals = OverlapTotals()
    for record in records:
        if measures := record.get("measures"):
            totals.add(measures, measures["original_length"])
        advance(1)
    return totals
