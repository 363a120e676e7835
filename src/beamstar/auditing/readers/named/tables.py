"""Document-term tables in CSV or TSV, as pandas, R and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, zip_longest

from beamstar._support.files import FilePath, name_of, read_lines
from beamstar.auditing.index import Index, IndexedDocument, quote, to_number
from beamstar.auditing.readers.named.columns import SAMPLE, ColumnRoles, find_roles
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.auditing.readers.vocabulary import NO_VOCABULARY, check_size
from beamstar.errors import BeamstarError

# A comma may stand within the cells of a higher rank, and a space within any.
_DELIMITER_RANKS = {"\t": 3, ";": 3, ",": 2, "|": 2, " ": 1}
_BLANKS = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"])
_TRUTHS = {"true": 1.0, "false": 0.0}
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")
_TITLE_LINES = 20
_TOTALS = ("total", "totals", "grand total", "sum")

Row = tuple[int, list[str]]


def _read_rows(path: FilePath, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(
        (f"{line}\n" for line in read_lines(path)), delimiter=delimiter, skipinitialspace=True
    )
    try:
        for cells in reader:
            if len(cells) > 1 or (cells and cells[0].strip()):
                yield reader.line_num, cells
    except csv.Error as error:
        raise BeamstarError(f"{name_of(path)}, line {reader.line_num}: {error}") from error


def _read_cell(cell: str) -> float | str | None:
    """A number, None for a blank, or else the text."""
    text = cell.strip().lower()
    if text in _BLANKS:
        return None
    if _GROUPED.fullmatch(text):  # A thousand, or one?
        return cell
    number = _TRUTHS.get(text, to_number(text.replace(",", ".")))
    return cell.strip() if number is None else number


def _find_delimiter(path: FilePath) -> str:
    """The delimiter that cuts the first rows into numbers."""

    def numbers(delimiter: str) -> tuple[int, int]:
        try:
            rows = [cells for _, cells in islice(_read_rows(path, delimiter), _TITLE_LINES)]
        except BeamstarError:
            return 0, 0
        found = sum(isinstance(_read_cell(c), float) for cells in rows for c in cells[1:100])
        return (found > 0) * _DELIMITER_RANKS[delimiter], found

    best = max(_DELIMITER_RANKS, key=numbers)
    if not numbers(best)[1]:
        list(islice(read_lines(path), _TITLE_LINES))  # It may not be text at all.
        raise BeamstarError(
            f"{name_of(path)}: not an index in a format that beamstar reads (npz, Matrix Market, "
            "UCI, LDA-C, svmlight, a table of counts, JSON Lines or HathiTrust)"
        )
    return best


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


class _Table:
    """A table's heading and body, without the titles above them."""

    def __init__(self, path: FilePath, transpose: bool) -> None:
        self._path, self._delimiter, self._held = path, _find_delimiter(path), None
        top = [cells for _, cells in islice(_read_rows(path, self._delimiter), _TITLE_LINES)]
        fullest = max(map(_filled, top))
        self._titles = next(
            n for n, cells in enumerate(top) if _filled(cells) > (fullest - 1) * 0.75
        )
        self.heading = [cell.strip() for cell in top[self._titles]]
        self._has_heading = True
        widths = Counter(len(cells) for cells in top[self._titles + 1 :] if cells[-1].strip())
        if widths and widths.most_common(1)[0][0] == len(self.heading) + 1:
            self.heading.insert(0, "")  # R gives the column of row names no heading.
        if transpose:
            body = (cells for _, cells in self.body() if _filled(cells))
            self.heading, *columns = map(list, zip_longest(self.heading, *body, fillvalue=""))
            self.heading[0], self._held = "", list(enumerate(columns, 2))

    def name_columns(self, words: list[str] | None) -> None:
        """Put words in place of a heading that only numbers the columns, or that is missing."""
        name, first = name_of(self._path), int(not self.heading[0])
        numbers = [to_number(cell.lstrip("VX")) for cell in self.heading[first:]]
        if None in numbers:
            if words is not None:
                raise BeamstarError(f"{name} names its words itself; leave out --vocabulary")
            return
        if words is None:
            raise BeamstarError(f"{name}: {NO_VOCABULARY}")
        check_size(words, len(numbers), -1, name)
        self._has_heading = any(numbers == list(range(n, n + len(words))) for n in (0, 1))
        self.heading[first:] = words

    def body(self) -> Iterator[Row]:
        rows = _read_rows(self._path, self._delimiter)
        return iter(self._held or islice(rows, self._titles + self._has_heading, None))


def _read_table(file: IndexFile) -> Index:
    name, reading, table = file.name, file.reading, _Table(file.path, file.reading.transpose)
    table.name_columns(file.words)
    heading = table.heading
    rows = (cells for _, cells in table.body() if _filled(cells) and cells != heading)
    sample = list(islice(rows, max(12, min(SAMPLE, 10**6 // len(heading)))))
    sample = [cells for cells in sample if len(cells) >= len(heading) - 1] or sample
    columns = dict(zip(range(len(heading)), zip_longest(*sample, fillvalue=""), strict=False))
    cells = {
        key: [value for cell in column if (value := _read_cell(cell)) is not None]
        for key, column in columns.items()
    }
    unnamed = {key for key in range(len(heading)) if not heading[key] and not cells.get(key)}
    cells = {key: values for key, values in cells.items() if key not in unnamed}
    roles = find_roles(dict(enumerate(heading)), cells, len(sample), reading, name)
    if len(set(cells) - roles.ignored) < 3 and roles.notes:
        raise BeamstarError(
            f"{name}: not a table of counts, with a row for each document and a column for each "
            "word; pivot a list of documents, words and counts first"
        )
    roles.ignored.update(unnamed)
    has_zeros = any(0 in values for key, values in cells.items() if key not in roles.ignored)

    def is_document(row: Row) -> bool:
        """Where zeros are written out, a row with no number is a spacer or a remark."""
        if has_zeros:
            counts = (cell for key, cell in enumerate(row[1]) if key not in roles.ignored)
            return any(isinstance(_read_cell(cell), float) for cell in counts) and row[1] != heading
        return row[1] != heading and (roles.id is None or any(map(str.strip, row[1])))

    def documents() -> Iterator[IndexedDocument]:
        for place, (line, cells) in enumerate(filter(is_document, table.body())):
            yield _read_document(place, line, cells, heading, roles, has_zeros)

    return Index(name, "table", documents, roles.notes)


def _read_document(
    place: int,
    line: int,
    cells: list[str],
    heading: list[str],
    roles: ColumnRoles[int],
    is_full: bool,
) -> IndexedDocument:
    label = cells[roles.id].strip() if roles.id is not None and roles.id < len(cells) else ""
    id = label if label and label != str(place) else place
    if label.lower() in _TOTALS:
        return IndexedDocument(id, problem=f"line {line} holds totals")
    if _filled(cells[len(heading) :]) or (is_full and any(heading[len(cells) :])):
        return IndexedDocument(
            id, problem=f"line {line} has {len(cells):,} cells, not {len(heading):,}"
        )
    terms, values = [], []
    for key in [key for key, cell in enumerate(cells) if cell not in ("0", "0.0", "")]:
        if key not in roles.ignored and (value := _read_cell(cells[key])):
            if isinstance(value, str):
                cause = f"the count of {quote(heading[key])} is {quote(value)}"
                return IndexedDocument(id, problem=f"line {line}: {cause}")
            terms.append(heading[key])
            values.append(value)
    return IndexedDocument(id, terms, values)


TABLE = IndexReader(
    lambda file: True, _read_table, ("vocabulary", "id_column", "ignore_columns", "transpose")
)
