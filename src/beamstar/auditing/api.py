"""`audit`: recover an index's documents, and write a report that can be shown to others."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

from beamstar._support.files import FilePath
from beamstar._support.options import checks_names
from beamstar._support.progress import Progress
from beamstar.auditing import journal
from beamstar.auditing.options import (
    AuditOptions,
    IdfSource,
    IndexSource,
    ReadOptions,
    Vectorizer,
    WordsSource,
)
from beamstar.auditing.run import AuditRequest, run_audit
from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bag.length import LengthEstimator
from beamstar.recovery.options import (
    Breaks,
    HeuristicName,
    Kind,
    PruneRule,
    RecoveryOptions,
    Search,
)
from beamstar.report.audit.records import AuditedDocument, AuditSummary
from beamstar.report.audit.verdict import findings
from beamstar.search.observer import Observer
from beamstar.search.scorer import Scorer


@dataclass(frozen=True)
class Audit:
    """A finished audit. Its folder holds documents.jsonl, summary.json and report.html."""

    folder: Path
    summary: AuditSummary

    @classmethod
    def open(cls, folder: FilePath) -> Self:
        """The finished audit in `folder`, from any release. It needs no index."""
        if (summary := journal.finished_summary(Path(folder))) is None:
            raise BeamstarError(f"{folder} holds no finished audit")
        return cls(Path(folder), summary)

    @property
    def report(self) -> Path:
        """The HTML page."""
        return self.folder / journal.REPORT

    def documents(self) -> Iterator[AuditedDocument]:
        """Each line of documents.jsonl."""
        yield from journal.read_records(self.folder)

    def texts(self) -> list[str | None]:
        """Each document's recovered text; None for one that was skipped."""
        found = (record["hypotheses"] for record in self.documents())
        return [hypotheses[0]["text"] if hypotheses else None for hypotheses in found]

    def __str__(self) -> str:
        return "\n".join([*findings(self.summary), self.summary["caution"]])


@checks_names
def audit(
    matrix: IndexSource,
    vectorizer: Vectorizer | WordsSource | None = None,
    originals: FilePath | Iterable[str] | None = None,
    *,
    output: FilePath | None = None,
    vocabulary: Vectorizer | WordsSource | None = None,
    idf: IdfSource | None = None,
    format: str | None = None,
    first_id: int | None = None,
    id_column: str | None = None,
    ignore_columns: Sequence[str] | None = None,
    transpose: bool = ReadOptions.transpose,
    sample: int | None = None,
    seed: int = AuditOptions.seed,
    defence_sample: int = AuditOptions.defence_sample,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    lm: FilePath | NgramModel | None = None,
    neural: FilePath | Scorer | None = None,
    ngram_weight: float | None = None,
    kind: Kind | None = None,
    length: int | None = None,
    stop_words: FilePath | Iterable[str] | None = None,
    estimator: FilePath | LengthEstimator | None = None,
    breaks: Breaks | None = None,
    search: Search | None = None,
    heuristic: HeuristicName | None = None,
    prune: PruneRule | None = None,
    beam_width: int | None = None,
    max_states: int | None = None,
    n_best: int | None = None,
    time_limit: float | None = None,
    observer: Observer | None = None,
) -> Audit:
    """Show how much text an index gives away. A failed recovery does not show that it is safe.

    Args:
        matrix: The index: a matrix with a row for each document, or a file.
        vectorizer: The fitted vectorizer or pipeline that made it, or its vocabulary.
        originals: The texts, in the index's order, to measure against: strings or a file.
        output: The folder for the results. An audit that it holds is resumed. Without one, the
            files last for as long as the result does.
        vocabulary: Another name for `vectorizer`.
        idf: Each word's inverse document frequency, to turn TF-IDF weights into counts.
        format: The file's format, where it is told wrongly from the content.
        first_id: The id of the first word in an svmlight or LDA-C file: 0 or 1.
        id_column: The column that names the documents, or "none".
        ignore_columns: Columns that are not words, such as labels.
        transpose: Whether the documents are columns.
        sample: Audit only so many documents, picked at random.
        seed: Which documents a sample picks.
        defence_sample: The most originals to try defences on; 0 for none.
        jobs: The cores to use; by default, all.
        cluster: The address of a Dask scheduler to run on.
        progress: Opens a progress bar for each stage, given its label and its total.
        lm: The n-gram model or its file; by default, the English model.
        neural: A causal model to use as well, as `load_model` takes or returns it.
        ngram_weight: The n-gram score's weight beside the neural model's.
        kind: What the index keeps; by default, this is inferred.
        length: Every document's number of tokens, instead of an estimate.
        stop_words: The words that the index leaves out; by default, these are inferred.
        estimator: A `LengthEstimator` or its file.
        breaks: Whether a document may hold several sentences.
        search: The search, as for `recover`.
        heuristic: The search's future cost.
        prune: What A* drops when its queue is full.
        beam_width: The beam's width.
        max_states: The most prefixes that a search holds in memory.
        n_best: How many orderings to keep for each document.
        time_limit: Seconds a document. Results then depend on the machine.
        observer: Called with each `Step` of each search.
    """
    given = {name: value for name, value in locals().items() if value is not None}
    if vectorizer is not None and given.setdefault("vocabulary", vectorizer) is not vectorizer:
        raise BeamstarError("give a vectorizer or a vocabulary, not both")
    recovery = {
        each.name: given[each.name] for each in fields(RecoveryOptions) if each.name in given
    }
    request = AuditRequest(
        index=matrix,
        originals=originals,
        lm=lm,
        reading=ReadOptions.among(given),
        options=AuditOptions.among(given),
        recovery=RecoveryOptions(**recovery),
        given=frozenset(recovery),
    )
    if output is not None:
        return Audit(Path(output), run_audit(request, Path(output)))
    folder = Path(tempfile.mkdtemp(prefix="beamstar-audit-"))
    try:
        found = Audit(folder, run_audit(request, folder))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(found, shutil.rmtree, folder, ignore_errors=True)
    return found
