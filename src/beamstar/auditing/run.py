"""An audit from end to end: read the index, recover its documents, and sum them up."""

import heapq
import logging
import tempfile
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from pathlib import Path

from beamstar._support.parallel import count_jobs
from beamstar.auditing import store
from beamstar.auditing.exposure.coverage import FileSearch
from beamstar.auditing.exposure.tally import ExposureTally
from beamstar.auditing.fingerprint import VERSION
from beamstar.auditing.measures import defences
from beamstar.auditing.measures.recipients import try_recipients
from beamstar.auditing.measures.summary import CAUTION, summarize
from beamstar.auditing.preparation import AuditRequest, PreparedAudit
from beamstar.auditing.records import AuditedDocument, AuditSummary, DefenceRow, DocumentTotals
from beamstar.auditing.report.figures import figures_of
from beamstar.auditing.report.page import MostExposed, length_of, severity, write_report
from beamstar.auditing.runners import processes
from beamstar.auditing.runners.auditor import DocumentAuditor
from beamstar.auditing.tasks import DocumentTask, Runner
from beamstar.errors import BeamstarWarning
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.stop_words import load_stop_words
from beamstar.recovery.cancellation import map_cancellable

_log = logging.getLogger("beamstar")


def run_audit(request: AuditRequest, folder: Path) -> AuditSummary:
    """Write the audit's files to `folder`, or finish them. Returns the summary."""
    if request.options.figures_only:
        return _run_for_figures(request, folder)
    return _run(request, folder)


def _run_for_figures(request: AuditRequest, folder: Path) -> AuditSummary:
    """The recovered text stays in a temporary folder, and notes that may quote it are withheld."""
    store.prepare_for_figures(folder, request.inputs())
    with (
        tempfile.TemporaryDirectory(prefix="beamstar-audit-") as private,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", BeamstarWarning)
        whole = _run(request, Path(private))
    summary = figures_of(whole)
    store.write_json(folder / store.SUMMARY, summary)
    write_report(folder / store.REPORT, summary, [])
    for note in summary["notes"]:
        _warn(note)
    if withheld := {str(each.message) for each in caught}.difference(whole["notes"]):
        _warn(f"notes that may quote the files are withheld: {len(withheld)}")
    return summary


def _run(request: AuditRequest, folder: Path) -> AuditSummary:
    audit = PreparedAudit(request)
    if summary := store.finished_by_another_release(folder, audit.fingerprint):
        _warn(
            f"{folder} was finished by another release of beamstar, and is shown as it was; this "
            "one may find more, in another folder"
        )
        if not (folder / store.REPORT).exists():
            records = store.read_records(folder / store.DOCUMENTS)
            write_report(folder / store.REPORT, summary, records)
        return summary
    with ExitStack() as lock, ExitStack() as workers:
        runner = workers.enter_context(_runner(audit))
        lock.enter_context(store.locked(folder, audit.fingerprint, request.inputs()))
        _log_findings(audit)
        name = store.DOCUMENTS if audit.neural is None else store.FIRST_PASS
        second, most_exposed, tally = None, MostExposed(), ExposureTally(audit.detector.watch)
        with closing(
            _recover(audit, runner, folder / name, audit.chosen, "Recovering")
        ) as recovered:
            records = recovered
            if audit.neural is not None:
                second = _neural_pass(audit, audit.neural, recovered, folder)
                records = store.read_records(folder / store.DOCUMENTS)
            totals = summarize(most_exposed.watch(records), audit.originals is not None, tally)
        summary = _summary(audit, totals, tally, _try_defences(audit, runner), second)
        workers.close()  # Their memory is freed before a recipient's examples take theirs.
        with open(folder / store.DOCUMENTS, "rb") as stored:
            summary["recipients"] = try_recipients(audit, stored)
        store.write_json(folder / store.SUMMARY, summary)
    write_report(folder / store.REPORT, summary, most_exposed)
    return summary


def _runner(audit: PreparedAudit) -> AbstractContextManager[Runner]:
    auditor, options, stats = audit.auditor, audit.request.options, audit.stats
    if options.cluster is not None:
        from beamstar.auditing.runners.cluster import on_cluster

        return on_cluster(options.cluster, auditor)
    jobs = count_jobs(options.jobs)
    if processes.are_worthwhile(auditor, jobs, audit.total, stats.entries / stats.nonempty):
        return processes.in_processes(auditor, jobs)
    return nullcontext(lambda tasks: map_cancellable(auditor, tasks, jobs))


def _recover(
    audit: PreparedAudit, runner: Runner, path: Path, positions: set[int] | None, label: str
) -> Generator[AuditedDocument, None, None]:
    """The records of the documents at `positions`. Those that `path` lacks are appended to it."""
    total = audit.stats.documents if positions is None else len(positions)
    with store.open_log(path, audit.ids(positions)) as log:
        if log.done:
            _log.info(f"resuming: {log.done:,} of {total:,} documents are done")
            yield from store.read_records(path)
        with audit.request.options.progress(label, total - log.done) as advance:
            for record in runner(audit.tasks(positions, log.done)):
                log.append(record)
                advance(1)
                yield record


def _neural_pass(
    audit: PreparedAudit,
    auditor: DocumentAuditor,
    first_pass: Iterable[AuditedDocument],
    folder: Path,
) -> int:
    """Recover the most exposed documents again, and merge them in. Returns their number."""
    budget, chosen = audit.request.options.neural_budget, set[int]()
    rows = zip(first_pass, audit.positions(), audit.tasks(audit.chosen), strict=True)
    ranked = (
        (severity(record), -position, length_of(record))
        for record, position, task in rows
        if length_of(record) > 2 and not task.is_example and _has_unknown_order(task)
    )
    for _, position, length in heapq.nlargest(budget, ranked):
        if length <= budget:
            chosen.add(-position)
            budget -= length

    def runner(tasks: Iterable[DocumentTask]) -> Iterator[AuditedDocument]:
        return map_cancellable(auditor, tasks, 1)  # The model spends the cores on one document.

    deque(_recover(audit, runner, folder / store.NEURAL_PASS, chosen, "Neural model"), 0)
    second_pass = store.read_records(folder / store.NEURAL_PASS)

    def merged() -> Iterator[AuditedDocument]:
        records = store.read_records(folder / store.FIRST_PASS)
        for position, record in zip(audit.positions(), records, strict=True):
            if position in chosen and (second := next(second_pass))["hypotheses"]:
                record = second | {"neural": True}
            yield record

    store.write_records(folder / store.DOCUMENTS, merged())
    return len(chosen)


def _has_unknown_order(task: DocumentTask) -> bool:
    """Whether the index leaves enough of a document's order open for a neural model to help."""
    counts = task.evidence.counts()
    is_ordered = bool(task.sequence) or 2 * len(task.evidence.order) > len(counts)
    return not is_ordered and task.evidence.pairs().total() < counts.total() - 1


def _try_defences(audit: PreparedAudit, runner: Runner) -> list[DefenceRow]:
    options = audit.request.options
    if not audit.originals or not options.defence_sample:
        return []
    rng = audit.rng
    positions = rng.sample(audit.positions(), min(audit.total, options.defence_sample))
    sample = list(audit.tasks(set(positions)))
    rng.shuffle(sample)
    trials = defences.make_trials(
        defences.limit_sample(sample, options.defence_sample),
        load_stop_words(audit.auditor.options.stop_words).words,
        audit.originals.document_frequencies(),
    )
    with options.progress("Trying defences", len(trials)) as advance:
        return defences.summarize_trials(runner(trials), advance)


def _summary(
    audit: PreparedAudit,
    totals: DocumentTotals,
    tally: ExposureTally,
    tried: list[DefenceRow],
    neural_documents: int | None,
) -> AuditSummary:
    index, profile, lm = audit.index, audit.profile, audit.request.lm
    search = FileSearch(audit, tally)
    blind_spots = search.run()
    understated = [*filter(None, [search.holds_text]), *profile.understated]
    if totals["skipped"]:
        understated.append(f"skipped documents are not in the figures: {totals['skipped']:,}")
    return {
        "version": VERSION,
        "index": Path(index.name).name,
        "format": index.format,
        "index_documents": audit.stats.documents,
        "id_column": index.id_column,
        "left_out": index.left_out,
        "kind": profile.kind,
        "kind_reason": profile.reason,
        "gives_text": profile.has_positions or bool(index.holds_text or search.holds_text),
        "model": "your own" if isinstance(lm, NgramModel) else Path(lm or "default").name,
        "neural_documents": neural_documents,
        "examples": len(audit.examples),
        "notes": _notes(audit),
        "understated": understated,
        **totals,
        "exposure": tally.totals(),
        "elsewhere": tally.other_parts(),
        "watch": list(tally.watched.values()),
        "blind_spots": blind_spots,
        "is_readable": profile.is_readable,
        "order_leak": profile.order_leak,
        "defences": tried,
        "caution": CAUTION,
    }


def _left_out(audit: PreparedAudit) -> str:
    parts = audit.index.left_out
    return ", ".join(parts[:5]) + f", and {len(parts) - 5:,} more" * (len(parts) > 5)


def _notes(audit: PreparedAudit) -> list[str]:
    named = (
        [f"searched as text, and not read as documents: {_left_out(audit)}"]
        if audit.index.left_out
        else []
    )
    return [*audit.profile.notes, *named, *audit.profile.understated]


def _log_findings(audit: PreparedAudit) -> None:
    index, profile = audit.index, audit.profile
    if not audit.request.options.figures_only:
        _log.info(
            f"{index.name}: {index.format}, {audit.stats.documents:,} documents, named by "
            f"{f'the column: {index.id_column}' if index.id_column else 'their place'}; its kind "
            f"is {profile.kind}, for {profile.reason}"
        )
    for note in _notes(audit):
        _warn(note)


def _warn(note: str) -> None:
    warnings.warn(note, BeamstarWarning, stacklevel=2)
