"""The records of documents.jsonl and summary.json. At run time each is a plain dict."""

from typing import Literal, NotRequired, TypedDict

DetailKind = Literal["watched", "name", "number", "date", "address"]


class ExposedDetail(TypedDict):
    """A private detail of which the index holds at least one word."""

    kind: DetailKind
    text: str
    """As the original writes it; without originals, as it was recovered."""
    words: list[str]
    """Those of its words that the index holds."""
    complete: bool
    """Whether the index holds all its words."""
    whole: bool
    """Whether all its words stand in order in the recovered text."""


class ExposureTotals(TypedDict):
    """Counts of different details, over the whole file."""

    documents: int
    """How many documents show a detail."""
    elsewhere: NotRequired[int]
    """How many other places of the file do, such as the cells of a column."""
    shown: dict[DetailKind, int]
    complete: dict[DetailKind, int]
    whole: dict[DetailKind, int]


class OtherFindings(TypedDict):
    """What a part of the file shows, other than the recovered documents."""

    where: str
    places: int
    exposed: list[ExposedDetail]
    """Its first details."""


class WatchFindings(TypedDict):
    """How a watched term was looked for, and what was found."""

    term: str
    read_as: str
    places: int
    """How many documents, or other places of the file, show it in whole or in part."""
    complete: int
    """How many of those have all its words."""
    matched: list[str]
    where: list[str]


class BlindSpot(TypedDict):
    """Why the audit cannot tell whether the file shows these kinds of details."""

    reason: str
    kinds: list[DetailKind]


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
    proved_ranks: int
    bound: float | None
    expanded: int
    seconds: float
    stop_reason: str
    unknown: list[str]
    notes: list[str]
    reason: NotRequired[str]
    exposed: NotRequired[list[ExposedDetail]]
    """The details that the index shows. A folder from an early release may lack this."""
    details: NotRequired[int]
    """How many details its original has, shown or not."""
    is_example: NotRequired[bool]
    """Whether its original is one of the examples, and so is left out of the figures."""
    neural: NotRequired[bool]
    """Whether the neural model recovered it."""
    original_text: NotRequired[str]
    """The original as it was given."""
    original: NotRequired[str]
    """The original, cut into tokens like the index's."""
    measures: NotRequired[DocumentMeasures]
    estimated_confidence: NotRequired[list[float]]
    """Without originals, the probability that each two adjacent words were adjacent in the text.
    It is empty if the model knows too few of the words."""


class Figures(TypedDict, total=False):
    """Measures over many documents. Without originals, only `estimated_pairs_right` is set."""

    bleu: float
    exact: float
    longest_run: int
    mean_longest_run: float
    estimated_pairs_right: float | None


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
    details_shown: NotRequired[float | None]
    """The share of the originals' details that it shows; None if they have none."""
    details_whole: NotRequired[float | None]


class RecipientRow(Figures):
    """What came back from a sample for a recipient who knows some other documents."""

    known: int
    documents: int
    unaided: Figures
    """The same sample, without that knowledge."""


class SkippedDocument(TypedDict):
    id: int | str
    reason: str


class LeakExample(TypedDict):
    id: int | str
    text: str


class OrderLeak(TypedDict):
    """Word order that the index's file keeps."""

    order: Literal["corpus", "document", "positions"]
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
    exposure: NotRequired[ExposureTotals]
    known_documents: NotRequired[int]
    """How many documents are among the examples, and so are not in the figures."""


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
    id_column: NotRequired[str | None]
    """The column that names the documents. An early release's folder may lack it and the rest."""
    left_out: NotRequired[list[str]]
    """The columns, tables and other parts of the file that are not documents."""
    elsewhere: NotRequired[list[OtherFindings]]
    watch: NotRequired[list[WatchFindings]]
    blind_spots: NotRequired[list[BlindSpot]]
    """Each fails the limits on its kinds. A folder that lacks this was not examined whole."""
    examples: NotRequired[int]
    """How many texts the user gave as known. Every recipient knows them."""
    recipients: NotRequired[list[RecipientRow]]
    is_readable: NotRequired[bool]
    """False if the index's terms could not be turned into words at all."""
    figures_only: NotRequired[bool]
    gives_text: NotRequired[bool]
    """Whether the file keeps each word's position, or the texts themselves."""
    understated: NotRequired[list[str]]
    """Each known reason why a recipient may get more than the audit did."""
    neural_documents: NotRequired[int | None]
    """How many documents the neural model recovered."""
