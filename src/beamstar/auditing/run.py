"""An audit from end to end: survey the index, recover its documents, and sum them up."""

import heapq
import logging
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path

from beamstar._support.parallel import count_jobs
from beamstar.auditing import journal
from beamstar.auditing.fingerprint import VERSION
from beamstar.auditing.measures import defences
from beamstar.auditing.measures.summary import CAUTION, summarize
from beamstar.auditing.records import AuditedDocument, AuditSummary, DefenceRow, DocumentTotals
from beamstar.auditing.report.page import MostExposed, length_of, severity, write_report
from beamstar.auditing.runners import processes
from beamstar.auditing.runners.case import AuditCase, Runner
from beamstar.auditing.runners.examiner import Examiner
from beamstar.auditing.subject import AuditRequest, AuditSubject
from beamstar.errors import BeamstarWarning
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.stop_words import load_stop_words
from beamstar.recovery.cancellation import map_cancellable

_log = logging.getLogger("beamstar")


def run_audit(request: AuditRequest, folder: Path) -> AuditSummary:
    """Write the audit's files to `folder`, or finish them. Returns the summary."""
    subject = AuditSubject(request)
    if summary := journal.finished_by_another_release(folder, subject.fingerprint):
        _warn(
            f"{folder} was finished by another release of beamstar, and is shown as it was; this "
            "one may find more, in another folder"
        )
        if not (folder / journal.REPORT).exists():
            records = journal.read_records(folder / journal.DOCUMENTS)
            write_report(folder / journal.REPORT, summary, records)
        return summary
    with _runner(subject) as examine, journal.holding(folder, subject.fingerprint):
        _announce(subject)
        name = journal.DOCUMENTS if subject.neural is None else journal.FIRST_PASS
        again, worst = None, MostExposed()
        with closing(
            _recover(subject, examine, folder / name, subject.chosen, "Recovering")
        ) as recovered:
            records = recovered
            if subject.neural is not None:
                again = _neural_pass(subject, subject.neural, recovered, folder)
                records = journal.read_records(folder / journal.DOCUMENTS)
            totals = summarize(worst.watch(records), subject.originals is not None)
        summary = _summary(subject, totals, _try_defences(subject, examine), again)
        journal.write_json(folder / journal.SUMMARY, summary)
    write_report(folder / journal.REPORT, summary, worst)
    return summary


def _runner(subject: AuditSubject) -> AbstractContextManager[Runner]:
    examiner, options, survey = subject.examiner, subject.request.options, subject.survey
    if options.cluster is not None:
        from beamstar.auditing.runners.cluster import on_cluster

        return on_cluster(options.cluster, examiner)
    jobs = count_jobs(options.jobs)
    if processes.are_worthwhile(examiner, jobs, subject.total, survey.entries / survey.filled):
        return processes.in_processes(examiner, jobs)
    return nullcontext(lambda cases: map_cancellable(examiner, cases, jobs))


def _recover(
    subject: AuditSubject, examine: Runner, path: Path, places: set[int] | None, label: str
) -> Generator[AuditedDocument, None, None]:
    """The records of the documents at `places`. Those that `path` lacks are appended to it."""
    total = subject.survey.documents if places is None else len(places)
    with journal.open_journal(path, subject.ids(places)) as book:
        if book.done:
            _log.info(f"resuming: {book.done:,} of {total:,} documents are done")
            yield from journal.read_records(path)
        with subject.request.options.progress(label, total - book.done) as advance:
            for record in examine(subject.cases(places, book.done)):
                book.append(record)
                advance(1)
                yield record


def _neural_pass(
    subject: AuditSubject, examiner: Examiner, first_pass: Iterable[AuditedDocument], folder: Path
) -> int:
    """Recover the most exposed documents again, and merge them in. Returns their number."""
    budget, chosen = subject.request.options.neural_budget, set[int]()
    rows = zip(first_pass, subject.places(), subject.cases(subject.chosen), strict=True)
    ranked = (
        (severity(record), -place, length_of(record))
        for record, place, case in rows
        if length_of(record) > 2 and _is_open(case)
    )
    for _, place, length in heapq.nlargest(budget, ranked):
        if length <= budget:
            chosen.add(-place)
            budget -= length

    def examine(cases: Iterable[AuditCase]) -> Iterator[AuditedDocument]:
        return map_cancellable(examiner, cases, 1)  # The model spends the cores on one document.

    deque(_recover(subject, examine, folder / journal.NEURAL_PASS, chosen, "Neural model"), 0)
    second_pass = journal.read_records(folder / journal.NEURAL_PASS)

    def merged() -> Iterator[AuditedDocument]:
        records = journal.read_records(folder / journal.FIRST_PASS)
        for place, record in zip(subject.places(), records, strict=True):
            if place in chosen and (again := next(second_pass))["hypotheses"]:
                record = again | {"neural": True}
            yield record

    journal.write_records(folder / journal.DOCUMENTS, merged())
    return len(chosen)


def _is_open(case: AuditCase) -> bool:
    """Whether the index leaves enough of a document's order open for a neural model to help."""
    counts = case.evidence.counts()
    is_ordered = case.is_sequence or 2 * len(case.evidence.order) > len(counts)
    return not is_ordered and case.evidence.pairs().total() < counts.total() - 1


def _try_defences(subject: AuditSubject, examine: Runner) -> list[DefenceRow]:
    options = subject.request.options
    if not subject.originals or not options.defence_sample:
        return []
    chance = subject.chance
    places = chance.sample(subject.places(), min(subject.total, options.defence_sample))
    sample = list(subject.cases(set(places)))
    chance.shuffle(sample)
    trials = defences.make_trials(
        defences.limit_sample(sample, options.defence_sample),
        load_stop_words(subject.examiner.options.stop_words).words,
        subject.originals.document_frequencies(),
    )
    with options.progress("Trying defences", len(trials)) as advance:
        return defences.sum_up(examine(trials), advance)


def _summary(
    subject: AuditSubject,
    totals: DocumentTotals,
    tried: list[DefenceRow],
    neural_documents: int | None,
) -> AuditSummary:
    index, plan, lm = subject.index, subject.plan, subject.request.lm
    understated = list(plan.understated)
    if index.left_out:
        understated.append(
            f"a recipient also gets {_left_out(subject)}, which the audit did not search"
        )
    if totals["skipped"]:
        understated.append(f"skipped documents are not in the figures: {totals['skipped']:,}")
    return {
        "version": VERSION,
        "index": Path(index.name).name,
        "format": index.format,
        "index_documents": subject.survey.documents,
        "id_column": index.id_column,
        "left_out": index.left_out,
        "kind": plan.kind,
        "kind_reason": plan.reason,
        "gives_text": plan.has_positions or bool(index.holds_text),
        "model": "your own" if isinstance(lm, NgramModel) else Path(lm or "default").name,
        "neural_documents": neural_documents,
        "notes": _notes(subject),
        "understated": understated,
        **totals,
        "order_leak": plan.order and plan.order.leak,
        "defences": tried,
        "caution": CAUTION,
    }


def _left_out(subject: AuditSubject) -> str:
    parts = subject.index.left_out
    return ", ".join(parts[:5]) + f", and {len(parts) - 5:,} more" * (len(parts) > 5)


def _notes(subject: AuditSubject) -> list[str]:
    named = [f"left out {_left_out(subject)}"] if subject.index.left_out else []
    return [*subject.plan.notes, *named, *subject.plan.understated]


def _announce(subject: AuditSubject) -> None:
    index, plan = subject.index, subject.plan
    _log.info(
        f"{index.name}: {index.format}, {subject.survey.documents:,} documents, named by "
        f"{f'the column: {index.id_column}' if index.id_column else 'their place'}; its kind is "
        f"{plan.kind}, for {plan.reason}"
    )
    for note in _notes(subject):
        _warn(note)


def _warn(note: str) -> None:
    warnings.warn(note, BeamstarWarning, stacklevel=2)
