"""Long tables: a row for each word of each document, as tidytext, SQL and `melt` give them."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from beamstar.auditing.index import (
    Index,
    IndexedDocument,
    Passage,
    ordered_document,
    quote,
    to_number,
    to_whole,
)
from beamstar.auditing.readers import passages
from beamstar.auditing.readers.named.columns import TOTALS, read_cell
from beamstar.auditing.readers.options import ReadOptions
from beamstar.errors import BeamstarError
from beamstar.io.tables import Row

MOST_COLUMNS = 12

_TERM = re.compile(r"(?i)(term|word|token|feature|lemma|stem|n?.?gram|bigram|variable)s?")
_DOCUMENT = re.compile(r"(?i)(doc|document|text|file|row|message|msg|page)?[ _.]?(id|name|no|num)?")
_POSITION = re.compile(r"(?i)position|offset|token[_.]id")
_VALUES = ("count", "counts", "n", "freq", "frequency", "tf", "value", "weight", "tfidf", "tf_idf")


class LongLayout(NamedTuple):
    """The column of each role. Without a value, a row is one occurrence."""

    heading: list[str]
    document: int
    term: int
    value: int | None
    position: int | None
    has_heading: bool = True
    first_position: int | None = None  # Set if the positions count tokens, and not characters.


def find_layout(
    heading: list[str], sample: Sequence[list[str]], reading: ReadOptions, name: str
) -> LongLayout | None:
    """The roles of the columns, if the table is long."""
    if len(heading) > MOST_COLUMNS and not reading.term_column:
        return None
    sample = [cells for cells in sample if len(cells) >= len(heading)]
    columns = [[cells[key].strip() for cells in sample] for key in range(len(heading))]
    keys = [k for k, label in enumerate(heading) if label and label not in reading.ignore_columns]
    texts = [
        k for k in keys if 2 * sum(isinstance(read_cell(c), str) for c in columns[k]) > len(sample)
    ]

    def given(label: str | None) -> list[int]:
        if label not in (None, "none", *heading):
            raise BeamstarError(f"{name} has no column {label!r}")
        return [key for key, each in enumerate(heading) if each == label]

    def named(pattern: re.Pattern[str], among: list[int]) -> list[int]:
        return [key for key in among if pattern.fullmatch(heading[key])]

    def the_one(candidates: list[int], role: str, flag: str) -> int:
        if len(candidates) != 1:
            raise BeamstarError(
                f"{name} seems to have a row for each word of each document; name the column of "
                f"{role} with {flag} (it has {', '.join(heading):.200})"
            )
        return candidates[0]

    wordy = [k for k in keys if any(isinstance(read_cell(cell), str) for cell in columns[k])]
    terms = given(reading.term_column) or named(_TERM, wordy)
    if not terms:
        unique = [key for key in texts if len(set(columns[key])) == len(sample)]
        if len(keys) == 3 and keys[1] in texts and len(set(columns[keys[0]])) < len(sample):
            terms = [key for key in texts if not all(re.search(r"\d", c) for c in columns[key])]
            terms = [key for key in terms if key not in given(reading.id_column)]
        elif len(keys) - len(texts) > 2 or texts in ([], unique[:1]):
            _refuse_numbered(heading, columns, name)
            return None
    term = the_one(terms, "words", "--term-column")
    rest = [key for key in keys if key != term]
    position = next(iter(named(_POSITION, rest)), None)
    by_name = {heading[key].lower(): key for key in rest if key not in texts}
    values = given(reading.count_column) or [by_name[n] for n in _VALUES if n in by_name][:1]
    rest = [key for key in rest if key not in (position, *values)]
    documents = (
        given(reading.id_column) or named(_DOCUMENT, rest) or rest[: 1 if len(keys) < 4 else 0]
    )
    document = the_one(documents, "documents", "--id-column")
    numbers = [key for key in rest if key != document and key not in texts]
    if not values and numbers and position is None and reading.count_column != "none":
        values = [the_one(numbers, "counts", "--count-column, or pass --count-column none")]
    value = next(iter(values), None)
    has_heading = value is None or to_number(heading[value]) is None or heading == ["0", "1", "2"]
    first = None if position is None else _first_position(columns[document], columns[position])
    return LongLayout(heading, document, term, value, position, has_heading, first)


def _first_position(labels: list[str], cells: list[str]) -> int | None:
    """0 or 1, if neighbours' positions mostly differ by less than a word's length."""
    pairs = zip(labels, map(to_whole, cells), strict=True)
    placed = sorted({(label, number) for label, number in pairs if number is not None})
    steps = [b[1] - a[1] for a, b in pairwise(placed) if a[0] == b[0]]
    return min(1, *(number for _, number in placed)) if steps and median(steps) < 3 else None


def _refuse_numbered(heading: list[str], columns: list[list[str]], name: str) -> None:
    """Columns `doc`, `term_id` and `count` are not three words."""
    labels = [re.sub(r"(?i)[ _.]?id$", "", label) for label in heading if label]
    if len(labels) == 3 and _DOCUMENT.fullmatch(labels[0]) and _TERM.fullmatch(labels[1]):
        raise BeamstarError(
            f"{name}: its column {heading[-2]!r} holds numbers; put the words in their place, or "
            f"if those are its words, pass --term-column {heading[-2]}"
        )


def read_long(
    name: str, format: str, rows: Callable[[], Iterator[Row]], layout: LongLayout
) -> Index:
    """A table in order of document is streamed. Another is grouped in memory."""

    def body() -> Iterator[Row]:
        return (row for row in rows() if row[1] != layout.heading or not layout.has_heading)

    def is_entry(row: Row) -> bool:
        return sum(bool(cell.strip()) for cell in row[1]) > 1 and not _is_total(row[1], layout)

    def other_cells() -> Iterator[Passage]:
        used = layout[1:5]
        for row in body():
            if not (is_entry(row) or _is_total(row[1], layout)):
                yield from passages.in_cells("the rows that are no entries", row[1])
            for key, cell in enumerate(row[1]) if is_entry(row) else ():
                label = "".join(layout.heading[key:][:1])
                if key == layout.term and layout.value is not None:  # Its count may be 0.
                    yield Passage("the entries whose count is 0", cell.strip(), "term")
                elif key not in used and cell.strip() and (label or not cell.isdigit()):
                    yield Passage(passages.column(label), cell)

    def groups() -> Iterator[tuple[str, Iterator[Row]]]:
        return groupby(
            filter(is_entry, body()), lambda row: "".join(row[1][layout.document :][:1]).strip()
        )

    labels = [label for label, _ in groups()]
    held: dict[str, list[Row]] = {}
    if len(set(labels)) < len(labels):
        is_numbered = all(to_whole(label) is not None for label in labels)
        held = {label: [] for label in (sorted(labels, key=int) if is_numbered else labels)}
        for label, group in groups():
            held[label] += group

    def documents() -> Iterator[IndexedDocument]:
        for label, group in held.items() or groups():
            yield _document(label, list(group), layout)

    index = Index(name, format, documents, lacks_empty=True, passages=[other_cells])
    if layout.has_heading:
        index.id_column = layout.heading[layout.document]
        used = layout[1:5]
        others = [label for key, label in enumerate(layout.heading) if label and key not in used]
        index.left_out += [f"the column {quote(label)}" for label in others]
    return index


def _is_total(cells: list[str], layout: LongLayout) -> bool:
    has_word = any(map(str.strip, cells[layout.term :][:1]))
    return not has_word and any(cell.strip().lower() in TOTALS for cell in cells)


def _document(label: str, rows: list[Row], layout: LongLayout) -> IndexedDocument:
    id = int(label) if label == str(to_whole(label)) else label
    column = layout.value if layout.position is None else layout.position
    entries = []
    for line, cells in rows:
        if len(cells) <= max(layout.term, column or 0):
            return IndexedDocument(id, problem=f"line {line} has too few cells")
        number = 1.0 if column is None else read_cell(cells[column])
        if isinstance(number, str):
            cause = f"the count of {quote(cells[layout.term])} is {quote(number)}"
            return IndexedDocument(id, problem=f"line {line}: {cause}")
        if number or layout.position is not None:
            entries.append((number or 0.0, cells[layout.term].strip()))
    if layout.position is None:
        return IndexedDocument(id, [term for _, term in entries], [value for value, _ in entries])
    if len(dict(entries)) < len(entries):  # The positions restart in each sentence.
        terms = [term for _, term in entries]
    elif (first := layout.first_position) is not None:
        return ordered_document(id, ((int(number) - first, term) for number, term in entries))
    else:
        terms = [term for _, term in sorted(entries)]
    return IndexedDocument(id, terms, [1.0] * len(terms), is_sequence=True)
