"""`audit`: recover an index's documents, and write a report that can be shown to others."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self, Unpack

from beamstar._support.progress import Progress
from beamstar.auditing import store
from beamstar.auditing.measures.limits import MeasureLimit
from beamstar.auditing.options import AuditOptions
from beamstar.auditing.preparation import AuditRequest
from beamstar.auditing.readers.options import (
    IdfSource,
    IndexSource,
    ReadOptions,
    Vectorizer,
    WordsSource,
)
from beamstar.auditing.records import AuditedDocument, AuditSummary
from beamstar.auditing.report.verdict import findings
from beamstar.auditing.run import run_audit
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.io.formats import FileFormat, FileOptions
from beamstar.ngram.model import NgramModel
from beamstar.recovery.options import Kind, RecoveryOptions, SearchKeywords, StopList, takes_options


@dataclass(frozen=True)
class Audit:
    """A finished audit. Its folder holds documents.jsonl, summary.json and report.html."""

    folder: Path
    """Where its files are."""
    summary: AuditSummary
    """The content of summary.json."""

    @classmethod
    def open(cls, folder: FilePath) -> Self:
        """The finished audit in `folder`, from any release. It needs no index."""
        if (summary := store.finished_summary(Path(folder))) is None:
            raise BeamstarError(f"{folder} holds no finished audit")
        return cls(Path(folder), summary)

    @property
    def report(self) -> Path:
        """The HTML page."""
        return self.folder / store.REPORT

    def documents(self) -> Iterator[AuditedDocument]:
        """Each line of documents.jsonl."""
        if self.summary.get("figures_only"):
            raise BeamstarError("this audit kept only its figures, and no document")
        yield from store.read_records(self.folder / store.DOCUMENTS)

    def texts(self) -> list[str | None]:
        """Each document's recovered text; None for one that was skipped."""
        found = (record["hypotheses"] for record in self.documents())
        return [hypotheses[0]["text"] if hypotheses else None for hypotheses in found]

    def failures(self, *limits: str) -> list[str]:
        """A sentence for each limit that fails, such as `"exposed>0"` or `"bleu>30"`.

        A limit also fails where the audit could not examine or judge all that it concerns.
        """
        found = (MeasureLimit.parse(limit).failure(self.summary) for limit in limits)
        return list(filter(None, found))

    def __str__(self) -> str:
        return "\n".join([*findings(self.summary), self.summary["caution"]])


@takes_options(SearchKeywords)
def audit(
    matrix: IndexSource,
    vectorizer: Vectorizer | WordsSource | None = None,
    originals: FilePath | Iterable[str] | None = None,
    *,
    output: FilePath | None = None,
    watch: FilePath | Iterable[str] | None = None,
    allow: FilePath | Iterable[str] | None = None,
    figures_only: bool = AuditOptions.figures_only,
    text_field: str | None = None,
    encoding: str | None = None,
    originals_encoding: str | None = None,
    input_format: FileFormat | None = None,
    list_format: FileFormat | None = None,
    vocabulary: Vectorizer | WordsSource | None = None,
    idf: IdfSource | None = None,
    format: str | None = None,
    first_id: int | None = None,
    id_column: str | None = None,
    term_column: str | None = None,
    count_column: str | None = None,
    ignore_columns: Sequence[str] | None = None,
    transpose: bool | None = None,
    table: str | None = None,
    stemmer: str | None = None,
    dictionary: FilePath | Iterable[str] | None = None,
    sample: int | None = None,
    seed: int = AuditOptions.seed,
    defence_sample: int = AuditOptions.defence_sample,
    recipient_sample: int = AuditOptions.recipient_sample,
    jobs: int | None = None,
    cluster: str | None = None,
    progress: Progress | None = None,
    lm: FilePath | NgramModel | None = None,
    neural_budget: int = AuditOptions.neural_budget,
    kind: Kind | None = None,
    stop_words: StopList | None = None,
    **options: Unpack[SearchKeywords],
) -> Audit:
    """Show how much text an index gives away. A failed recovery does not show that it is safe.

    The other arguments are those of `recover`.

    Args:
        matrix: The index: a matrix with a row for each document, a DataFrame, a file, a bm25s
            folder, or a list of fastembed's sparse vectors or Qdrant's points.
        vectorizer: The fitted vectorizer or pipeline that made it, or its vocabulary.
        originals: The texts, to measure against: strings in the index's order, a DataFrame, or
            a file of lines, JSON or a table. Where both name their documents, ids match them.
        output: The folder for the results. An audit that it holds is resumed. Without one, the
            files last for as long as the result does.
        watch: Words or phrases to look for, beside names, numbers, dates and addresses: a list, or
            a file. `*` stands for any letters, and a phrase in double quotes counts only whole.
        allow: Names and other details that are known to be harmless: a list, or a file.
        figures_only: Write only a report and a summary, with no word of any document in them.
        examples: Texts that the recipient knows. Originals that are among them are left out of
            the figures.
        text_field: The column or field of `originals` that holds the texts.
        encoding: The encoding of text files that are not UTF-8, such as "cp1252".
        originals_encoding: The encoding of `originals`, if it differs from `encoding`.
        input_format: The format of `originals`, such as "csv" or "lines", whatever its name.
        list_format: The same, for files that list words or phrases, such as `watch`.
        vocabulary: Another name for `vectorizer`.
        idf: Each word's inverse document frequency, where the index itself does not give it.
        format: The file's format, if it is detected wrongly.
        first_id: The id of the first word in an svmlight or LDA-C file: 0 or 1.
        id_column: The column that names the documents, or "none".
        term_column: The column or field of words, where there could be several.
        count_column: In a long table, the column of counts, or "none" if a row is one occurrence.
        ignore_columns: Columns that are not words, such as labels.
        transpose: Whether the documents are columns. None infers it where JSON allows either.
        table: The table of a database, or the sheet of a workbook. By default, all FTS5 tables
            or tsvectors are read.
        stemmer: The Snowball algorithm that stemmed the words, or "none"; by default, inferred.
        dictionary: More words to try for hashes, stems and subwords: a list, or a file.
        sample: Recover only this many documents, picked at random. All are searched for details.
        seed: Which documents a sample picks.
        defence_sample: The most originals to try defences on; 0 for none.
        recipient_sample: The most originals on which to measure recipients who know some of the
            others; 0 for none.
        jobs: The cores to use; by default, all.
        cluster: The address of a Dask scheduler to run on.
        progress: Opens a progress bar for each stage, given its label and its total.
        lm: The n-gram model or its file; by default, the English model.
        neural: A causal model, as `load_model` takes or returns it, to recover the most exposed
            documents again.
        neural_budget: The most words, in all, of the documents that the neural model gets.
        kind: What the index keeps; by default, this is inferred.
        length: Every document's number of tokens, instead of an estimate.
        stop_words: The words that the index leaves out; by default, these are inferred.
        time_limit: Seconds for each document. Results then depend on the machine.
    """
    given = {name: value for name, value in (locals() | options).items() if value is not None}
    if vectorizer is not None and given.setdefault("vocabulary", vectorizer) is not vectorizer:
        raise BeamstarError("give a vectorizer or a vocabulary, not both")
    recovery = {
        each.name: given[each.name] for each in fields(RecoveryOptions) if each.name in given
    }
    request = AuditRequest(
        index=matrix,
        originals=originals,
        lm=lm,
        files=FileOptions(encoding, text_field, input_format, list_format),
        reading=ReadOptions.among(given),
        options=AuditOptions.among(given),
        recovery=RecoveryOptions.among(recovery),
        given=frozenset(recovery),
    )
    if output is None:
        return _audit_in_temporary_folder(request)
    return Audit(Path(output), run_audit(request, Path(output)))


def _audit_in_temporary_folder(request: AuditRequest) -> Audit:
    folder = Path(tempfile.mkdtemp(prefix="beamstar-audit-"))
    try:
        found = Audit(folder, run_audit(request, folder))
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(found, shutil.rmtree, folder, ignore_errors=True)
    return found
