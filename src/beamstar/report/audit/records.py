"""The records of documents.jsonl and summary.json. At run time each is a plain dict."""

from typing import Literal, NotRequired, TypedDict


class Overlap(TypedDict):
    """How much of an original a text holds. `matches` are BLEU's, for n-grams of 1 to 4 words."""

    exact: bool
    longest_run: int
    matches: list[int]
    length: int


class DocumentMeasures(Overlap):
    """A recovery against its original. `baseline` is for the same words in a random order."""

    bleu: float
    runs: list[list[int]]
    original_length: int
    baseline: Overlap


class RecoveredText(TypedDict):
    """A hypothesis, as `recover --json` prints it."""

    text: str
    tokens: list[str]
    log_prob: float
    score: float
    finished: bool
    sentences: list[str]
    inserted: list[int]
    certain: list[list[int]]


class AuditedDocument(TypedDict):
    """A line of documents.jsonl: a document's id, and the fields of `recover --json`."""

    id: int | str
    hypotheses: list[RecoveredText]
    optimal: bool
    bound: float | None
    expanded: int
    seconds: float
    stop_reason: str
    unknown: list[str]
    notes: list[str]
    reason: NotRequired[str]
    original: NotRequired[str]
    measures: NotRequired[DocumentMeasures]
    estimated_confidence: NotRequired[list[float]]


class Figures(TypedDict, total=False):
    """Measures over many documents. Without originals there is only the last."""

    bleu: float
    exact: float
    longest_run: int
    mean_longest_run: float
    estimated_pairs_right: float


class ComparedFigures(Figures):
    """Figures, beside those of a random order."""

    baseline: Figures


class LengthGroup(ComparedFigures):
    """The documents of `shortest` to `longest` words."""

    shortest: int
    longest: int | None
    documents: int


class DefenceRow(Figures):
    """What came back from a sample that was indexed in another way."""

    defence: str
    label: str
    documents: int


class SkippedDocument(TypedDict):
    id: int | str
    reason: str


class LeakExample(TypedDict):
    id: int | str
    text: str


class OrderLeak(TypedDict):
    """Word order that the index's file keeps."""

    order: Literal["corpus", "document"]
    cause: str
    fix: str
    examples: list[LeakExample]


class DocumentTotals(ComparedFigures):
    """The part of the summary that is summed from documents.jsonl."""

    documents: int
    recovered: int
    empty: int
    skipped: int
    first_skipped: list[SkippedDocument]
    proved: float
    seconds: float
    measured: bool
    by_length: list[LengthGroup]


class AuditSummary(DocumentTotals):
    """The content of summary.json."""

    version: int
    index: str
    format: str
    index_documents: int
    kind: str
    kind_reason: str
    model: str
    notes: list[str]
    order_leak: OrderLeak | None
    defences: list[DefenceRow]
    caution: str
