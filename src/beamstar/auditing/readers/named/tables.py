"""Document-term tables in CSV, TSV or a workbook, as pandas, R and spreadsheets save them."""

import html
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, zip_longest

from beamstar.auditing.index import Index, IndexedDocument, Passage, quote, to_number
from beamstar.auditing.readers import FORMATS, passages
from beamstar.auditing.readers.named import long_tables, nested
from beamstar.auditing.readers.named.columns import (
    SAMPLE,
    TOTALS,
    ColumnRoles,
    describe,
    find_roles,
    read_cell,
)
from beamstar.auditing.readers.options import ReadOptions
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.auditing.readers.vocabulary import NO_VOCABULARY, check_size
from beamstar.errors import BeamstarError
from beamstar.io.files import open_bytes, seekable
from beamstar.io.tables import Row, binary_format, delimited_rows, first_rows, read_sheets

# A comma may stand within the cells of a higher rank, and a space within any.
_DELIMITER_RANKS = {"\t": 3, ";": 3, ",": 2, "|": 2, " ": 1}
_TITLE_LINES = 20
_ATTRIBUTE = re.compile(r'="(?!http://schemas\.|urn:|application/)([^"]*)"')  # Not a namespace.


def _read_rows(file: IndexFile, delimiter: str) -> Iterator[Row]:
    return delimited_rows(file.lines(), f"{delimiter} ", file.name)


def _find_delimiter(file: IndexFile) -> str:
    """The delimiter that cuts the first rows into numbers."""

    def numbers(delimiter: str) -> int:
        try:
            rows = [cells for _, cells in islice(_read_rows(file, delimiter), _TITLE_LINES)]
        except BeamstarError:
            return 0
        return sum(isinstance(read_cell(c), float) for cells in rows for c in cells[1:100])

    for delimiter in ",\t;":  # The numbers within a list or an object are not cells.
        rows = [cells for _, cells in first_rows(file.first_lines, delimiter)]
        if rows and nested.holds_documents(len(rows[0]), rows[1:]):
            return delimiter
    found = {delimiter: numbers(delimiter) for delimiter in _DELIMITER_RANKS}
    most = max(count for delimiter, count in found.items() if delimiter != " ")
    if likely := [delimiter for delimiter, count in found.items() if 3 * count > most]:
        return max(likely, key=lambda delimiter: (_DELIMITER_RANKS[delimiter], found[delimiter]))
    top = list(islice(filter(str.strip, file.lines()), _TITLE_LINES))  # It may not be text.
    for delimiter in "\t;,":  # A long table of a token a row has no number.
        if len(top) > 1 and all(delimiter in line for line in top) and " " not in top[0]:
            return delimiter
    raise BeamstarError(
        f"{file.name}: not an index in a format that beamstar reads ({', '.join(FORMATS)})"
    )


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


class IndexTable:
    """A table's heading and body, without the titles above them."""

    def __init__(
        self,
        name: str,
        rows: Callable[[], Iterator[Row]],
        transpose: bool | None,
        has_titles: bool = True,
    ) -> None:
        self.name, self._rows, self._held = name, rows, None
        top = [cells for _, cells in islice(rows(), _TITLE_LINES)]
        fullest = max(map(_filled, top))
        is_full = (_filled(cells) > (fullest - 1) * 0.75 for cells in top)
        self._titles = list(is_full).index(True) if has_titles else 0
        self.heading = [cell.strip() for cell in top[self._titles]]
        self.has_heading = True
        widths = Counter(len(cells) for cells in top[self._titles + 1 :] if cells[-1].strip())
        if widths and widths.most_common(1)[0][0] == len(self.heading) + 1:
            self.heading.insert(0, "")  # R gives the column of row names no heading.
        if transpose:
            body = (cells for _, cells in self.body() if _filled(cells))
            self.heading, *columns = map(list, zip_longest(self.heading, *body, fillvalue=""))
            self.heading[0], self._held = "", list(enumerate(columns, 2))

    def name_columns(self, words: Sequence[str] | None) -> None:
        """Put words in place of a heading that only numbers the columns, or that is missing."""
        name, first = self.name, int(not self.heading[0])
        numbers = [to_number(cell.lstrip("VX")) for cell in self.heading[first:]]
        if None in numbers:
            if words is not None:
                raise BeamstarError(f"{name} names its words itself; leave out --vocabulary")
            return
        labels = (cells[0] for _, cells in islice(self.body(), SAMPLE) if cells)
        if words is None and first and any(map(str.isalpha, labels)):
            raise BeamstarError(
                f"{name}: its columns are numbered; if its rows are the words, pass --transpose, "
                "or else give the words with --vocabulary"
            )
        if words is None:
            raise BeamstarError(f"{name}: {NO_VOCABULARY}")
        check_size(words, len(numbers), -1, name)
        self.has_heading = any(numbers == list(range(n, n + len(words))) for n in (0, 1))
        self.heading[first:] = words

    def titles(self) -> Iterator[Passage]:
        for _, cells in islice(self._rows(), self._titles):
            yield from passages.in_cells("the rows above its heading", cells)

    def body(self) -> Iterator[Row]:
        return iter(self._held or islice(self._rows(), self._titles + self.has_heading, None))


def read_rows(file: IndexFile, format: str, rows: Callable[[], Iterator[Row]]) -> Index:
    """The index in a file's rows, of which the first are its heading."""
    table = IndexTable(file.name, rows, file.reading.transpose)
    if nested.holds_documents(len(table.heading), (cells for _, cells in table.body())):
        records = partial(nested.records_of, table.heading, table.body)
        index = nested.read_any_records(file, format, records)
    else:
        index = read_table(table, format, file.reading, file.words)
    index.passages.append(table.titles)
    return index


def read_table(
    table: IndexTable, format: str, reading: ReadOptions, words: Sequence[str] | None
) -> Index:
    """A long table, or a wide one with a column for each word."""
    name, heading = table.name, table.heading
    rows = (cells for _, cells in table.body() if _filled(cells) and cells != heading)
    sample = list(islice(rows, max(12, min(SAMPLE, 10**6 // len(heading)))))
    if layout := long_tables.find_layout(heading, sample, reading, name):
        if words is not None:
            raise BeamstarError(f"{name} names its words itself; leave out --vocabulary")
        table.has_heading = layout.has_heading
        return long_tables.read_long(name, f"long {format}", table.body, layout)
    table.name_columns(words)
    sample = [cells for cells in sample if len(cells) >= len(heading) - 1] or sample
    columns = dict(zip(range(len(heading)), zip_longest(*sample, fillvalue=""), strict=False))
    cells = {
        key: [value for cell in column if (value := read_cell(cell)) is not None]
        for key, column in columns.items()
    }
    unnamed = {key for key in range(len(heading)) if not heading[key] and not cells.get(key)}
    cells = {key: values for key, values in cells.items() if key not in unnamed}
    roles = find_roles(dict(enumerate(heading)), cells, len(sample), reading, name)
    roles.ignored.update(unnamed)
    has_zeros = any(0 in values for key, values in cells.items() if key not in roles.ignored)

    def is_document(row: Row) -> bool:
        """Where zeros are written out, a row with no number is a spacer or a remark."""
        if has_zeros:
            counts = (cell for key, cell in enumerate(row[1]) if key not in roles.ignored)
            return any(isinstance(read_cell(cell), float) for cell in counts) and row[1] != heading
        return row[1] != heading and (roles.id is None or any(map(str.strip, row[1])))

    def documents() -> Iterator[IndexedDocument]:
        for position, (line, cells) in enumerate(filter(is_document, table.body())):
            yield _read_document(position, line, cells, heading, roles, has_zeros)

    def other_cells() -> Iterator[Passage]:
        yield from passages.in_cells("its heading", (heading[key] for key in roles.ignored))
        others = sorted(roles.ignored - {roles.id})
        for row in table.body():
            if is_document(row):
                for key in others:
                    yield from passages.in_cells(passages.column(heading[key]), row[1][key:][:1])
            elif row[1] != heading:
                yield from passages.in_cells("the rows that are no documents", row[1])

    listed = {word for key, word in enumerate(heading) if key not in roles.ignored}
    return describe(Index(name, format, documents, passages=[other_cells], words=listed), roles)


def _read_document(
    position: int,
    line: int,
    cells: list[str],
    heading: list[str],
    roles: ColumnRoles[int],
    is_full: bool,
) -> IndexedDocument:
    label = cells[roles.id].strip() if roles.id is not None and roles.id < len(cells) else ""
    id = label if label and label != str(position) else position
    if label.lower() in TOTALS:
        return IndexedDocument(id, problem=f"line {line} holds totals")
    if _filled(cells[len(heading) :]) or (is_full and any(heading[len(cells) :])):
        return IndexedDocument(
            id, problem=f"line {line} has {len(cells):,} cells, not {len(heading):,}"
        )
    terms, values = [], []
    for key in [key for key, cell in enumerate(cells) if cell not in ("0", "0.0", "")]:
        if key not in roles.ignored and (value := read_cell(cells[key])):
            if isinstance(value, str):
                cause = f"the count of {quote(heading[key])} is {quote(value)}"
                return IndexedDocument(id, problem=f"line {line}: {cause}")
            terms.append(heading[key])
            values.append(value)
    return IndexedDocument(id, terms, values)


def _read_delimited(file: IndexFile) -> Index:
    return read_rows(file, "table", partial(_read_rows, file, _find_delimiter(file)))


def _read_workbook(file: IndexFile) -> Index:
    sheets = read_sheets(file.path)
    chosen = file.choose_table(list(sheets), list(sheets))
    index = read_rows(file, "workbook", lambda: iter(sheets[chosen]))
    index.left_out += [f"the sheet {quote(name)}" for name in sheets if name != chosen]

    def other_sheets() -> Iterator[Passage]:
        yield from passages.in_cells(
            "the names of its sheets", (re.sub(r"\d+$", "", n) for n in sheets)
        )
        for name in (name for name in sheets if name != chosen):
            for _, cells in sheets[name]:
                yield from passages.in_cells(f"the sheet {quote(name)}", cells)

    index.passages += [other_sheets, partial(_workbook_parts, file, index)]
    return index


def _workbook_parts(file: IndexFile, index: Index) -> Iterator[Passage]:
    """A workbook also keeps comments, links, the caches of pivot tables, and embedded files."""
    with open_bytes(file.path) as stream, seekable(stream) as whole:
        if not zipfile.is_zipfile(whole):
            index.unread.append("only the cells of an .xls file are read; save it as CSV")
            return
        archive = zipfile.ZipFile(whole)
        for name in archive.namelist():
            try:
                markup = archive.read(name).decode()
            except UnicodeDecodeError:
                markup = "\0"
            if "\0" in markup:
                index.unread.append(passages.binary(f"its part {quote(name)}"))
                continue
            text = html.unescape(re.sub("<[^>]*>", " ", markup))
            if "comment" in name.lower():
                yield Passage("its comments", text)
            values = " ".join(_ATTRIBUTE.findall(markup))
            yield Passage("the rest of the file", f"{text} {html.unescape(values)}", "raw")


TABLE = IndexReader(
    lambda file: True,
    _read_delimited,
    ("vocabulary", "id_column", "term_column", "count_column", "ignore_columns", "transpose"),
)
WORKBOOK = IndexReader(
    lambda file: binary_format(file.path) == "workbook",
    _read_workbook,
    (*TABLE.options, "table"),
    is_text=False,
)
