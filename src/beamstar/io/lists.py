"""Files that list words or phrases, such as choices, stop words, and names with their weights."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from beamstar.errors import BeamstarError
from beamstar.io.fields import FieldChooser, records_of_columns
from beamstar.io.files import FilePath, name_of
from beamstar.io.formats import BY_NAME, FileOptions, format_of, listed, note
from beamstar.io.records import Cells, FileRequest, read_records
from beamstar.io.tables import cell_text
from beamstar.io.values import check_depth

_WORD_FIELDS = ("word", "term", "token")
_FIELDS = (*_WORD_FIELDS, "phrase", "choice", "text", "name", "label")
_FIELD = re.compile(r"(?i)(?:stop|watch|hot|key)?[ _-]?(.*?)s?")
_WEIGHT_FIELD = re.compile(r"(?i)(boost[ _-]?)?weights?|boosts?")
_NUMBER = re.compile(r"\s*[-+−]?(\d+([.,]\d+)?|\.\d+)([eE][-+]?\d+)?\s*")
_WEIGHT = re.compile(r"(0|[1-9]\d*)(\.\d+)?|\.\d+")
_WORD = re.compile(r'[^\s,;"]+')
_NO_NUMBER = ("", "null", "~")


class _ListEntry(NamedTuple):
    text: str
    number: str = ""
    """What stands beside it as a count or a weight."""


def read_list(source: FilePath, options: FileOptions = BY_NAME) -> list[str]:
    """The entries of a list, without the spaces around them. In a file of lines, each line."""
    return _ListReader(source, options, _FIELDS).texts()


def read_word_list(source: FilePath, options: FileOptions = BY_NAME) -> list[str]:
    """A list of single words. A line may hold several, and `#` or `|` starts a comment there."""
    reader = _ListReader(source, options, _WORD_FIELDS, every_cell=True)
    texts = reader.texts()
    if reader.request.format != "lines":
        return [word for text in texts for word in text.split()]
    parts = [re.split(r"(?:^|\s)(?=[#|])", text, maxsplit=1) for text in texts]
    if comments := [repr(part[1]) for part in parts if len(part) > 1]:
        note(reader.name, f"skipped as comments: {listed(comments)}")
    if marks := [repr(part[0]) for part in parts if part[0] and not _WORD.search(part[0])]:
        note(reader.name, f"skipped for holding only separators: {listed(marks)}")
    return [word for part in parts for word in _WORD.findall(part[0])]


def read_weighted_list(
    source: FilePath, most: float, options: FileOptions = BY_NAME
) -> dict[str, float | None]:
    """Each entry of a list, and its weight from 0 to `most`, or None if it has none.

    A line ends in a weight if a comma or a tab and then such a number end it.
    """
    reader = _ListReader(source, options, _FIELDS, has_weights=True)
    entries = reader.entries()
    if reader.request.format == "lines":
        entries = [_split_weight(entry.text, most) for entry in entries]
    weights: dict[str, float | None] = {}
    for phrase, written in entries:
        weight = _weight(written, phrase, reader.name, most)
        if weights.setdefault(phrase, weight) != weight:
            raise BeamstarError(f"{reader.name}: {phrase!r:.60} is there twice, with two weights")
    return weights


def _split_weight(line: str, most: float) -> _ListEntry:
    at = max(line.rfind(","), line.rfind("\t"))
    phrase, number = line[: max(at, 0)].strip(), line[at + 1 :].strip()
    is_one_number = re.fullmatch(r"\d,\d+", line[at - 1 :]) and (
        len(number) == 3 or not any(map(str.isalpha, phrase))
    )  # Such as the end of `$1,100`, or `3,14`.
    if phrase and not is_one_number and _WEIGHT.fullmatch(number) and float(number) <= most:
        return _ListEntry(phrase, number)
    return _ListEntry(line)


def _weight(written: str, phrase: str, name: str, most: float) -> float | None:
    if not written:
        return None
    if _NUMBER.fullmatch(written):
        weight = float(written.replace(",", ".").replace("−", "-"))
        if 0 <= weight <= most:
            return weight
    raise BeamstarError(
        f"{name}: the weight of {phrase!r:.60} must be a number from 0 to {most:g}, not "
        f"{written!r:.30}. If that is a part of the phrase, put the whole phrase in double quotes"
    )


class _ListReader:
    def __init__(
        self,
        source: FilePath,
        options: FileOptions,
        fields: Sequence[str],
        has_weights: bool = False,
        every_cell: bool = False,
    ) -> None:
        self._source, self.name, self._fields = source, name_of(source), fields
        self._has_weights, self._every_cell = has_weights, every_cell
        self._advice = (
            f"give its column the heading {fields[0]!r}, or pass --list-format lines to take each "
            "line as it is"
        )
        self._choosers: dict[object, FieldChooser] = {}
        self._empty: list[str] = []
        self._groups: dict[object, None] = {}
        self.request = FileRequest(
            options.list_format or format_of(source),
            options.encoding,
            "" if options.list_format else "--list-format",
            lambda cell: self._rank(cell) is not None or self._is_weight(cell),
            self._unpack,
            all_sheets=True,
        )

    def _rank(self, key: str) -> int | None:
        found = _FIELD.fullmatch(key)
        field = found[1].lower() if found else None
        return self._fields.index(field) if field in self._fields else None

    def _is_weight(self, key: object) -> bool:
        return self._has_weights and bool(_WEIGHT_FIELD.fullmatch(str(key)))

    def _unpack(self, value: object, name: str) -> Sequence[object]:
        """The rows of a table that is saved by column, or else the value whole."""
        if not isinstance(value, dict):
            return [value]
        named = [key for key in value if self._rank(str(key)) is not None]
        lists = [key for key, item in value.items() if isinstance(item, list)]
        if lists and (texts := [key for key in named if isinstance(value[key], str)]):
            raise BeamstarError(
                f"{name}: cannot tell whether {texts[0]!r} is an entry beside those of "
                f"{listed(lists)}; remove it, or move it into the list"
            )
        # Lists of text are all entries. Only numbers or keys beside them make a table.
        texts = [key for key in lists if any(isinstance(item, str) for item in value[key])]
        is_table = "columns" in value or (
            named and (len(texts) < 2 or any(map(self._is_weight, value)))
        )
        rows = records_of_columns(value) if is_table else None
        are_counts = any(
            isinstance(column := value[key], dict) and all(map(self._is_number, column.values()))
            for key in named
        )
        return [value] if rows is None or are_counts else rows

    def entries(self) -> list[_ListEntry]:
        is_table = self.request.format in ("csv", "tsv", "parquet", "workbook")
        entries: list[_ListEntry] = []
        records = list(read_records(self._source, self.request))
        is_table = is_table or self._are_rows([value for _, value in records])
        for place, value in records:
            check_depth(value, self.name)
            if is_table and isinstance(value, dict):
                entries += self._of_row(place, value)
            else:
                entries += self._of_value(place, value, len(records) > 1)
        if groups := [key for key in self._groups if self._rank(str(key)) is None]:
            note(self.name, f"read what is under {listed(groups)}, but not those names")
        if self._empty:
            note(self.name, f"skipped for having no entry in that column: {listed(self._empty)}")
        return [
            _ListEntry(text.strip(), number.strip()) for text, number in entries if text.strip()
        ]

    def texts(self) -> list[str]:
        entries = self.entries()
        if numbers := [entry.number for entry in entries if entry.number]:
            note(self.name, f"left out the numbers beside its entries: {listed(numbers)}")
        return [entry.text for entry in entries]

    def _are_rows(self, items: Sequence[object]) -> bool:
        """Whether they are several objects that each have a single value under one known name."""
        rows = [item for item in items if isinstance(item, dict)]
        return len(rows) == len(items) > 1 and any(
            all(not isinstance(row.get(key, []), list | dict) for row in rows)
            for key in rows[0]
            if self._rank(str(key)) is not None
        )

    def _of_row(self, place: str, row: Mapping[object, object]) -> Iterator[_ListEntry]:
        weight = next(filter(self._is_weight, row), None)
        sheet = tuple(row) if self.request.format == "workbook" else None
        if sheet not in self._choosers:
            self._choosers[sheet] = FieldChooser(self.name, self._rank, self._advice)
        value = self._choosers[sheet](row, place, weight)
        if not cell_text(value).strip() and any(row.values()):
            self._empty.append(place)
        for entry in self._of_value(place, value):
            yield _ListEntry(entry.text, entry.number or _number(row.get(weight)))

    def _of_value(self, place: str, value: object, is_item: bool = False) -> Iterator[_ListEntry]:
        """Only an item of a list may be an entry with its number. A list itself holds entries."""
        match value:
            case Cells():
                yield from self._of_cells(place, value)
            case [str() as text, int() | float() | None as number] if is_item or self._has_weights:
                yield _ListEntry(text, _number(number))
            case list() if self._are_rows(value):
                for row in value:
                    yield from self._of_row(place, row)
            case list():
                for item in value:
                    yield from self._of_value(place, item, is_item=True)
            case dict():
                yield from self._of_object(place, value)
            case bool() | float() if value == value:
                yield _ListEntry(str(value).lower())
            case _:
                yield _ListEntry(cell_text(value))

    def _of_cells(self, place: str, row: Cells) -> Iterator[_ListEntry]:
        cells = [cell for cell in row.cells if cell.strip()]
        texts = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
        # Between commas, a number may as well be a part of the entry, as in `May 5, 2020`.
        may_have_number = self._has_weights or self._every_cell or row.separator[:1] != ","
        if self._has_weights and re.fullmatch(r".*\d,\d{3}", row.separator.join(cells)):
            may_have_number = row.separator != ","
        if may_have_number and len(cells) == 2 and texts == cells[:1]:
            yield _ListEntry(*cells)
        elif self._every_cell:
            yield from map(_ListEntry, cells)
        else:
            raise BeamstarError(
                f"{self.name}, {place}: the row has {len(cells)} cells ({listed(cells)}), and no "
                f"heading says which is the entry; {self._advice}"
            )

    def _of_object(self, place: str, value: dict[object, object]) -> Iterator[_ListEntry]:
        """All the lists in it; or its keys, if they have numbers; or a record's field."""
        nested = [key for key, item in value.items() if isinstance(item, list | dict)]
        named = [key for key in value if self._rank(str(key)) is not None]
        has_weight = any(self._is_weight(key) and key not in nested for key in value)
        if any(has_weight if key in nested else not self._is_number(value[key]) for key in named):
            yield from self._of_row(place, value)
        elif nested:
            if others := [key for key in value if key not in nested]:
                note(self.name, f"left out {listed(others)}, beside {listed(nested)}")
            if self._are_rows(rows := [value[key] for key in nested]):
                self._groups |= dict.fromkeys(nested)
                yield from self._of_value(place, rows)
                return
            for key in nested:
                item = value[key]
                if isinstance(item, dict) and len(item) == 1 and self._is_weight(*item):
                    yield _ListEntry(cell_text(key), _number(*item.values()))
                else:
                    self._groups[key] = None
                    yield from self._of_value(place, item)
        elif all(map(self._is_number, value.values())):
            yield from (_ListEntry(cell_text(key), _number(item)) for key, item in value.items())
        elif list(map(str, value)) == list(map(str, range(len(value)))):  # A Series of pandas.
            yield from self._of_value(place, [[item] for item in value.values()])
        else:
            yield from self._of_row(place, value)

    def _is_number(self, value: object) -> bool:
        if isinstance(value, str):
            is_yaml = self.request.format == "yaml"  # Its scalars are all text.
            return is_yaml and (value in _NO_NUMBER or bool(_NUMBER.fullmatch(value)))
        return True


def _number(value: object) -> str:
    return "" if (text := cell_text(value).strip()) in _NO_NUMBER else text
