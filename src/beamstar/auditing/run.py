"""An audit from end to end: survey the index, recover its documents, and sum them up."""

import logging
import random
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice, repeat
from pathlib import Path
from typing import TypeVar

from beamstar._support.files import FilePath
from beamstar.auditing import journal
from beamstar.auditing.examiner import AuditCase, Examiner, Runner
from beamstar.auditing.fingerprint import VERSION, Fingerprint, checksum, fingerprint
from beamstar.auditing.index import IndexedDocument
from beamstar.auditing.inference.stored_order import find_leak
from beamstar.auditing.inference.survey import AuditPlan, make_plan, survey
from beamstar.auditing.measures import defences
from beamstar.auditing.measures.summary import CAUTION, summarize
from beamstar.auditing.options import AuditOptions, IndexSource, ReadOptions
from beamstar.auditing.originals import Originals
from beamstar.auditing.readers.opening import open_index
from beamstar.auditing.runners import processes
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.length import LengthEstimator
from beamstar.recovery.bag.stop_words import StopWords, load_stop_words
from beamstar.recovery.cancellation import map_cancellable
from beamstar.recovery.options import RecoveryOptions
from beamstar.report.audit.page import write_report
from beamstar.report.audit.records import AuditSummary, DefenceRow

Item = TypeVar("Item")

_log = logging.getLogger("beamstar")


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    """What to audit, and how."""

    index: IndexSource
    originals: FilePath | Iterable[str] | None
    lm: FilePath | NgramModel | None
    reading: ReadOptions
    options: AuditOptions
    recovery: RecoveryOptions
    given: frozenset[str]
    """The fields of `recovery` that the user set. The others may be inferred."""


def run_audit(request: AuditRequest, folder: Path) -> AuditSummary:
    """Write the audit's files to `folder`, or finish them. Returns the summary."""
    run = _Run(request)
    if summary := journal.finished_by_another_release(folder, run.fingerprint):
        _warn(
            f"{folder} was finished by another release of beamstar, and is shown as it was; this "
            "one may find more, in another folder"
        )
        if (folder / journal.REPORT).exists():
            return summary
    else:
        summary = run.write_records(folder)
    write_report(folder / journal.REPORT, summary, journal.read_records(folder))
    return summary


class _Run:
    """An index that has been surveyed, and all that its audit needs."""

    def __init__(self, request: AuditRequest) -> None:
        self.request, self.options = request, request.options
        self.index = open_index(request.index, request.reading)
        with self.options.progress("Reading", None):
            self.survey = survey(self.index.documents())
        self.lm, documents = load_ngram(request.lm), self.survey.documents
        kind = request.recovery.kind if "kind" in request.given else None
        self.plan = make_plan(self.index, self.survey, self.lm, kind)
        self.originals = None
        if request.originals is not None:
            self.originals = Originals(request.originals, self.index, documents)
        elif request.lm not in (None, "default") or request.recovery.neural:
            self.plan.notes.append(
                "the estimates are calibrated for the default model, not for this one"
            )
        self.examiner = Examiner(self.lm, _resolve_options(request, self.plan), self.options.jobs)
        self.chance, self.chosen = random.Random(int(self.options.seed)), None
        if self.options.sample is not None and self.options.sample < documents:
            self.chosen = set(self.chance.sample(range(documents), self.options.sample))
        self.total = documents if self.chosen is None else len(self.chosen)
        self.fingerprint = self._fingerprint()

    def _fingerprint(self) -> Fingerprint:
        plan = self.plan
        inputs = {
            "index": [self.survey.digest, plan.has_pairs, plan.idf and checksum(ascii(plan.idf))],
            "originals": self.originals and self.originals.digest,
            "sample": self.chosen and [self.total, int(self.options.seed)],
            "default_model": self.request.lm in (None, "default"),
        }
        return fingerprint(inputs, self.lm, self.examiner.options, self.request.given)

    def write_records(self, folder: Path) -> AuditSummary:
        """Write documents.jsonl and summary.json."""
        ids = (document.id for document in _choose(self.index.documents(), self.chosen))
        with self._runner() as examine, journal.open_journal(folder, self.fingerprint, ids) as book:
            self._announce(book.done)
            with self.options.progress("Recovering", self.total - book.done) as advance:
                for record in examine(self._cases(self.chosen, book.done)):
                    book.append(record)
                    advance(1)
            summary = self._summary(folder, self._try_defences(examine))
            journal.write_json(folder / journal.SUMMARY, summary)
        return summary

    def _cases(self, places: set[int] | None, done: int = 0) -> Iterator[AuditCase]:
        rows = zip(self.index.documents(), self.originals or repeat(""), strict=False)
        for row, text in islice(_choose(rows, places), done, None):
            yield _case(row, text, self.plan, self.originals)

    def _try_defences(self, examine: Runner) -> list[DefenceRow]:
        size = self.options.defence_sample
        if not self.originals or not size:
            return []
        pool = range(self.survey.documents) if self.chosen is None else sorted(self.chosen)
        sample = list(self._cases(set(self.chance.sample(pool, min(self.total, size)))))
        self.chance.shuffle(sample)
        trials = defences.make_trials(
            defences.limit_sample(sample, size),
            load_stop_words(self.examiner.options.stop_words).words,
            self.originals.document_frequencies(),
        )
        with self.options.progress("Trying defences", len(trials)) as advance:
            return defences.sum_up(examine(trials), advance)

    def _summary(self, folder: Path, tried: list[DefenceRow]) -> AuditSummary:
        lm = self.request.lm
        return {
            "version": VERSION,
            "index": Path(self.index.name).name,
            "format": self.index.format,
            "index_documents": self.survey.documents,
            "kind": self.plan.kind,
            "kind_reason": self.plan.reason,
            "model": "your own" if isinstance(lm, NgramModel) else Path(lm or "default").name,
            "notes": self.plan.notes,
            **summarize(journal.read_records(folder), self.originals is not None),
            "order_leak": find_leak(self.survey.first, self.lm),
            "defences": tried,
            "caution": CAUTION,
        }

    def _runner(self) -> AbstractContextManager[Runner]:
        examiner = self.examiner
        if self.options.cluster is not None:
            from beamstar.auditing.runners.cluster import on_cluster

            return on_cluster(self.options.cluster, examiner)
        jobs = examiner.recoverer(examiner.options.kind).jobs
        mean_words = self.survey.entries / max(1, self.survey.filled)
        if processes.are_worthwhile(examiner, jobs, self.total, mean_words):
            return processes.in_processes(examiner, jobs)
        return nullcontext(lambda cases: map_cancellable(examiner, cases, jobs))

    def _announce(self, done: int) -> None:
        _log.info(
            f"{self.index.name}: {self.index.format}, {self.survey.documents:,} documents; its "
            f"kind is {self.plan.kind}, for {self.plan.reason}"
        )
        for note in self.plan.notes:
            _warn(note)
        if done:
            _log.info(f"resuming: {done:,} of {self.total:,} documents are done")


def _warn(note: str) -> None:
    warnings.warn(note, BeamstarWarning, stacklevel=2)


def _choose(items: Iterable[Item], places: set[int] | None) -> Iterator[Item]:
    return (item for place, item in enumerate(items) if places is None or place in places)


def _case(
    document: IndexedDocument, text: str, plan: AuditPlan, originals: Originals | None
) -> AuditCase:
    try:
        return AuditCase(
            document.id, *plan.bag(document), originals.tokens(text) if originals else None
        )
    except BeamstarError as error:
        return AuditCase(document.id, plan.kind, Counter(), problem=str(error))


def _resolve_options(request: AuditRequest, plan: AuditPlan) -> RecoveryOptions:
    """The options with their files read, so that a cluster's workers need none."""
    options = replace(request.recovery, kind=plan.kind)
    stop_words = load_stop_words(options.stop_words)
    if "stop_words" not in request.given and plan.stop_words:
        stop_words = StopWords(load_stop_words(plan.stop_words).words, built_in=True)
    estimator = options.estimator
    if estimator is not None and not isinstance(estimator, LengthEstimator):
        estimator = LengthEstimator.load(estimator)
    return replace(options, stop_words=stop_words, estimator=estimator)  # type: ignore[arg-type]
