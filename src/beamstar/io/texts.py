"""Files of texts: a text on each line, or in a field of each record."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain

from beamstar.errors import BeamstarError
from beamstar.io.fields import FieldChooser, records_of_columns
from beamstar.io.files import FilePath, name_of, read_blocks
from beamstar.io.formats import BY_NAME, FileOptions, format_of, listed, note
from beamstar.io.records import Cells, FileRecord, FileRequest, literal, read_records, unambiguous
from beamstar.io.tables import cell_text

TEXT_FIELDS = (
    *("text", "body", "content", "contents", "page_content", "message", "sentence", "original"),
    *("document", "review", "comment", "prompt", "input", "words", "tokens", "bag"),
)
"""The names of a field that holds the text, likeliest first."""

_WORD_FIELDS = ("words", "tokens", "bag")


class TextReader:
    """The records of one file, and the text in each."""

    def __init__(
        self, source: FilePath, options: FileOptions = BY_NAME, fields: Sequence[str] = TEXT_FIELDS
    ) -> None:
        self.source, self.name, self._options = source, name_of(source), options
        self.field = None if options.text_field == "none" else options.text_field
        self._ranks = {field: rank for rank, field in enumerate(fields)}
        advice = "name one with --text-field, or pass --input-format lines to read whole lines"
        if self.field:
            advice = f"none is {self.field!r}, which --text-field names"
        self.chooser = FieldChooser(self.name, self._rank, advice, quiet=bool(self.field))

    def _rank(self, key: str) -> int | None:
        if self.field:
            return 0 if key == self.field else None
        return self._ranks.get(key.lower())

    def request(self) -> FileRequest:
        options = self._options
        declared = "lines" if options.text_field == "none" else options.input_format
        return FileRequest(
            declared or format_of(self.source),
            options.encoding,
            "" if declared else "--input-format",
            lambda cell: self._rank(cell) is not None,
            self.unpack,
            is_line=lambda value: isinstance(value, dict),
            is_field_given=bool(self.field) and declared != "lines",
        )

    def records(self) -> Iterator[FileRecord]:
        request = self.request()
        records = read_records(self.source, request)
        for first in records:
            if request.format == "lines" and request.flag and isinstance(first.value, str):
                self.note_json_lines(first.value)
            return chain([first], records)
        return records

    def note_json_lines(self, first: str) -> None:
        if first.startswith('{"') and isinstance(literal(first), dict):
            note(self.name, "each line is one text; for JSON Lines, pass --input-format jsonl")

    def unpack(self, value: object, name: str) -> Sequence[object]:
        """A list's items, a table's rows, or the list in an object that has no text itself."""
        if not isinstance(value, dict):
            return value if isinstance(value, list) else [value]
        key = self.chooser.likeliest(value)
        if key is None and value and all(isinstance(item, dict) for item in value.values()):
            return list(value.values())
        if key is not None or "columns" in value:
            is_one_text = key in _WORD_FIELDS and isinstance(value[key], list)
            if not is_one_text and (rows := records_of_columns(value)) is not None:
                return rows
        lists = [each for each, item in value.items() if isinstance(item, list)]
        if len(lists) != 1 or key in _WORD_FIELDS or key not in (None, lists[0]):
            return [value]
        if others := [each for each in value if each != lists[0]]:
            note(name, f"read the list {lists[0]!r}, and left out {listed(others)}")
        return value[lists[0]]

    def content(self, record: FileRecord) -> object:
        """A record's text field, or the record itself if it has no fields."""
        place, value = record
        if isinstance(value, Cells):
            raise self.chooser.unknown_field(place, value.cells)
        if isinstance(value, Mapping):
            return self.chooser(value, place) if value else ""
        if self.field and not isinstance(value, list):
            raise self.chooser.unknown_field(place, [value])
        return value

    def text(self, record: FileRecord) -> str:
        """A list of words is those words, with spaces between them."""
        value = self.content(record)
        if isinstance(value, list | tuple) and all(isinstance(word, str) for word in value):
            return " ".join(value)
        if isinstance(value, Mapping | list | tuple | bytes):
            raise BeamstarError(f"{self.name}, {record.place}: expected a text, not {_kind(value)}")
        return cell_text(value)


def _kind(value: object) -> str:
    return "bytes" if isinstance(value, bytes) else "a list or object that holds other values"


def read_texts(source: FilePath, options: FileOptions = BY_NAME) -> Iterator[str]:
    """Each text of a file. A file of lines gives its blank ones too."""
    reader = TextReader(source, options)
    yield from map(reader.text, reader.records())


def read_text_blocks(source: FilePath, options: FileOptions = BY_NAME) -> Iterator[str]:
    """The texts of a file, as `read_blocks` gives a plain one, whose lines may be of any length."""
    reader = TextReader(source, options)
    request = reader.request()
    if request.format != "lines" or request.is_field_given:
        yield from (f"{text}\n" for text in read_texts(source, options))
        return
    blocks, held = read_blocks(source, encoding=options.encoding), list[str]()
    lines = chain.from_iterable(map(partial(_hold, held), blocks))
    first = next(unambiguous(lines, reader.name, request), "")
    if request.flag:
        reader.note_json_lines(first)
    yield from chain(held, blocks)


def _hold(held: list[str], block: str) -> Iterable[str]:
    held.append(block)
    return block.removesuffix("\n").split("\n")
