"""An audit from end to end: survey the index, recover its documents, and sum them up."""

import logging
import random
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, fields, replace
from importlib.metadata import version
from itertools import islice, repeat
from numbers import Integral
from pathlib import Path
from typing import Any

from beamstar._support.parallel import count_jobs
from beamstar._support.progress import Progress, no_progress
from beamstar.auditing import journal
from beamstar.auditing.examiner import AuditCase, Examiner, Runner
from beamstar.auditing.index import Index, IndexedDocument, ReadOptions
from beamstar.auditing.inference.stored_order import find_leak
from beamstar.auditing.inference.survey import AuditPlan, make_plan, survey
from beamstar.auditing.measures import defences
from beamstar.auditing.measures.summary import CAUTION, summarize
from beamstar.auditing.originals import Originals
from beamstar.auditing.readers.opening import open_index
from beamstar.auditing.runners import processes
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.ngram.loading import load_ngram
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.length import LengthEstimator
from beamstar.recovery.bag.stop_words import StopWords, load_stop_words
from beamstar.recovery.cancellation import map_cancellable
from beamstar.recovery.options import RecoveryOptions, check_count

_log = logging.getLogger("beamstar")


@dataclass(frozen=True, kw_only=True)
class Request:
    """What to audit, and how. See docs/audit.md."""

    index: Any
    reading: ReadOptions = field(default_factory=ReadOptions)
    originals: Any = None
    lm: Any = None
    options: dict[str, Any] = field(default_factory=dict)  # Those of `recover` that were given.
    sample: int | None = None
    seed: int = 0
    defence_sample: int = 100
    jobs: int | None = None
    cluster: str | None = None
    progress: Progress = no_progress

    def __post_init__(self) -> None:
        RecoveryOptions(**self.options)
        count_jobs(self.jobs)
        if self.sample is not None:
            check_count("the sample", self.sample, 10**9)
        if self.defence_sample != 0:
            check_count("the defence sample", self.defence_sample, 10**6)
        if not isinstance(self.seed, Integral):
            raise BeamstarError(f"the seed must be a whole number, not {self.seed!r}")
        if self.cluster is not None and self.jobs is not None:
            raise BeamstarError("a cluster's workers have their own threads; leave out jobs")


def run_audit(request: Request, folder: Path) -> dict[str, Any]:
    """Write documents.jsonl and summary.json to `folder`, or finish them. Returns the summary."""
    index = open_index(request.index, request.reading)
    with request.progress("Reading", None):
        found = survey(index.documents())
    lm = load_ngram(request.lm)
    plan = make_plan(index, found, lm, request.options.get("kind"))
    leak = find_leak(found.first, lm)
    originals = None
    if request.originals is not None:
        originals = Originals(request.originals, index, found.documents)
    elif request.lm not in (None, "default") or request.options.get("neural"):
        plan.notes.append("the estimates are calibrated for the default model, not for this one")
    examiner = Examiner(lm, _resolve_options(request.options, plan), request.jobs)
    chance, chosen = random.Random(int(request.seed)), None
    if request.sample is not None and request.sample < found.documents:
        chosen = set(chance.sample(range(found.documents), request.sample))
    total = found.documents if chosen is None else len(chosen)
    run = {
        "beamstar": version("beamstar"),
        "index": [found.digest, plan.has_pairs, plan.idf and zlib.crc32(ascii(plan.idf).encode())],
        "originals": originals and originals.digest,
        "model": _fingerprint(lm),
        "sample": chosen and [total, int(request.seed)],
        **{
            option.name: _plain(getattr(examiner.options, option.name))
            for option in fields(RecoveryOptions)
        },
    }

    def cases(places: set[int] | None, done: int = 0) -> Iterator[AuditCase]:
        rows = _choose(zip(index.documents(), originals or repeat(""), strict=False), places)
        return (_case(row, text, plan, originals) for row, text in islice(rows, done, None))

    ids = (document.id for document in _choose(index.documents(), chosen))
    runner = _runner(request, examiner, total, found.entries / max(1, found.filled))
    with runner as examine, journal.open_journal(folder, run, ids) as book:
        _announce(index, plan, found.documents, book.done, total)
        with request.progress("Recovering", total - book.done) as advance:
            for record in examine(cases(chosen, book.done)):
                book.append(record)
                advance(1)
        tried = []
        if originals and request.defence_sample:
            pool = range(found.documents) if chosen is None else sorted(chosen)
            sample = list(cases(set(chance.sample(pool, min(total, request.defence_sample)))))
            chance.shuffle(sample)
            trials = defences.make_trials(
                defences.limit_sample(sample, request.defence_sample),
                load_stop_words(examiner.options.stop_words).words,
                originals.document_frequencies(),
            )
            with request.progress("Trying defences", len(trials)) as advance:
                tried = defences.sum_up(examine(trials), advance)
        summary = {
            "version": journal.VERSION,
            "index": Path(index.name).name,
            "format": index.format,
            "index_documents": found.documents,
            "kind": plan.kind,
            "kind_reason": plan.reason,
            "model": _model_name(request.lm),
            "notes": plan.notes,
            **summarize(journal.read_records(folder), originals is not None),
            "order_leak": leak,
            "defences": tried,
            "caution": CAUTION,
        }
        journal.write_json(folder / journal.SUMMARY, summary)
    return summary


def _choose(items: Iterable[Any], places: set[int] | None) -> Iterator[Any]:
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


def _resolve_options(given: dict[str, Any], plan: AuditPlan) -> RecoveryOptions:
    """The options with their files read, so that a cluster's workers need none."""
    options = replace(RecoveryOptions(**given), kind=plan.kind)
    stop_words = load_stop_words(options.stop_words)
    if "stop_words" not in given and plan.stop_words:
        stop_words = StopWords(load_stop_words(plan.stop_words).words, built_in=True)
    estimator = options.estimator
    if estimator is not None and not isinstance(estimator, LengthEstimator):
        estimator = LengthEstimator.load(estimator)
    return replace(options, stop_words=stop_words, estimator=estimator)  # type: ignore[arg-type]


def _plain(option: Any) -> Any:
    """An option as run.json records it."""
    if isinstance(option, StopWords | LengthEstimator):
        return zlib.crc32(ascii(option).encode())
    if option is None or isinstance(option, str | int | float):
        return option
    return str(option) if isinstance(option, Path | Integral) else type(option).__name__


def _fingerprint(lm: NgramModel) -> int:
    crc = zlib.crc32(ascii(lm.contents.traits).encode())
    for array in (lm.contents.table.text, *lm.trie[:-1]):
        crc = zlib.crc32(array.data, crc)
    return crc


def _model_name(lm: Any) -> str:
    return "your own" if isinstance(lm, NgramModel) else Path(lm or "default").name


def _runner(
    request: Request, examiner: Examiner, documents: int, mean_words: float
) -> AbstractContextManager[Runner]:
    if request.cluster is None:
        jobs = examiner.recoverer(examiner.options.kind).jobs
        if processes.are_worthwhile(examiner, jobs, documents, mean_words):
            return processes.in_processes(examiner, jobs)
        return nullcontext(lambda cases: map_cancellable(examiner, cases, jobs))
    from beamstar.auditing.runners.cluster import on_cluster

    return on_cluster(request.cluster, examiner)


def _announce(index: Index, plan: AuditPlan, documents: int, done: int, total: int) -> None:
    _log.info(
        f"{index.name}: {index.format}, {documents:,} documents; its kind is {plan.kind}, "
        f"for {plan.reason}"
    )
    for note in plan.notes:
        warnings.warn(note, BeamstarWarning, stacklevel=4)
    if done:
        _log.info(f"resuming: {done:,} of {total:,} documents are done")
