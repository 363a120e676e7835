"""JSON objects of counts, and HathiTrust's Extracted Features."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from beamstar._support.files import FilePath, name_of
from beamstar.auditing.index import Index, IndexedDocument, quote, to_number
from beamstar.auditing.readers.named.columns import SAMPLE, ColumnRoles, find_roles
from beamstar.auditing.readers.source import REMARKS, IndexFile, IndexReader, content_lines
from beamstar.errors import BeamstarError

_TREEBANK = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


def _parse(text: str) -> object:
    """A JSON value, or the error as a `ValueError`."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        return ValueError(str(error))


def _read_values(path: FilePath) -> Iterator[tuple[str, object]]:
    """Each line's value and where it stands; or, of a file that is one value, it or its items."""
    top = [_parse(line) for _, line in islice(content_lines(path, REMARKS), 3)]
    if any(isinstance(value, dict) for value in top[:1]) or _is_lines_with_a_bad_first(top):
        yield from ((f"line {n}", _parse(line)) for n, line in content_lines(path, REMARKS))
        return
    whole = _parse("\n".join(line for _, line in content_lines(path, REMARKS)))
    if isinstance(whole, ValueError):
        raise BeamstarError(f"{name_of(path)}: this starts as JSON, but: {whole}")
    items = whole if isinstance(whole, list) else [whole]
    yield from ((f"item {number}", item) for number, item in enumerate(items, 1))


def _is_lines_with_a_bad_first(top: list[object]) -> bool:
    return len(top) > 1 and all(isinstance(value, dict) for value in top[1:])


def _read_value(value: object) -> float | str:
    """A number, even one in quotes; or else the value as text."""
    number = float(value) if isinstance(value, bool) else to_number(str(value))
    return str(value) if number is None else number


def _pages_of(value: object) -> list[object] | None:
    features = value.get("features") if isinstance(value, dict) else None
    pages = features.get("pages") if isinstance(features, dict) else None
    return pages if isinstance(pages, list) else None


def _is_json(file: IndexFile) -> bool:
    first, last = file.first_lines[0], file.first_lines[-1]
    return bool(re.match(r'\{\s*("|\}|$)|\[\s*(\{|$)', first)) or last.startswith('{"')


def _read_records(file: IndexFile) -> Index:
    path, name, reading, values = file.path, file.name, file.reading, _read_values(file.path)
    first = next(values, ("", None))[1]
    if _pages_of(first) is not None and reading.format != "json":
        notes = ["each page's body is a document; headers and footers are left out"]
        return Index(
            name, "hathitrust", lambda: _read_pages(path), notes, None, False, False, frozenset()
        )
    if reading.format == "hathitrust":
        raise BeamstarError(f"{name}: not HathiTrust Extracted Features: it has no features.pages")
    top = [first, *(value for _, value in islice(values, SAMPLE))]
    sample = [value for value in top if isinstance(value, dict)]
    if not sample:
        raise BeamstarError(f"{name}: expected JSON objects of counts, one for each document")
    nested = {key for record in sample for key, value in record.items() if isinstance(value, dict)}
    nested -= set(reading.ignore_columns)
    if len(nested) > 1:
        nested &= {"counts"}
        if not nested:
            raise BeamstarError(
                f"{name}: a record holds several objects; expected one object of counts a line, "
                'or its counts under "counts"'
            )
    cells = defaultdict(list)
    for record in sample:
        for key, value in record.items():
            if value is not None and key not in nested:
                cells[key].append(_read_value(value))
    if nested:  # Whatever stands beside the counts is no word.
        cells = defaultdict(list, {key: list(map(str, found)) for key, found in cells.items()})
    # One odd value spoils its document, and does not make its word a column of text.
    common = {key: found for key, found in cells.items() if 2 * len(found) > len(sample)}
    roles = find_roles(
        {key: key for key in (*cells, *reading.ignore_columns)}, common, len(sample), reading, name
    )
    holder = min(nested, default=None)

    def documents() -> Iterator[IndexedDocument]:
        for place, (where, record) in enumerate(_read_values(path)):
            yield _read_record(place, where, record, holder, roles)

    return Index(name, "json", documents, [] if nested else roles.notes)


def _read_record(
    place: int, where: str, record: object, holder: str | None, roles: ColumnRoles[str]
) -> IndexedDocument:
    if not isinstance(record, dict):
        cause = f": {record}" if isinstance(record, ValueError) else ""
        return IndexedDocument(place, problem=f"{where} is not a JSON object{cause}")
    id = record.get(roles.id, place)
    id = id if type(id) is int else str(id)
    counts = record.get(holder) if holder else record
    if not isinstance(counts, dict):
        return IndexedDocument(id, problem=f"{where} has no object {holder!r}")
    entries = {
        term: _read_value(value)
        for term, value in counts.items()
        if value and (holder or term not in roles.ignored)
    }
    for term, value in entries.items():
        if isinstance(value, str):
            return IndexedDocument(
                id, problem=f"{where}: the count of {quote(term)} is {quote(value)}"
            )
    return IndexedDocument(id, list(entries), list(map(float, entries.values())))


def _read_pages(path: FilePath) -> Iterator[IndexedDocument]:
    for where, volume in _read_values(path):
        pages = _pages_of(volume)
        if pages is None or not isinstance(volume, dict):
            yield IndexedDocument(where, problem=f"{where} is not a volume")
            continue
        name = volume.get("htid") or volume.get("id")
        for number, item in enumerate(pages, 1):
            page = item if isinstance(item, dict) else {}
            id = f"{name}/{page.get('seq', number)}"
            try:
                tagged = (page["body"] or {}).get("tokenPosCount") or {}
                values = [float(sum(counts.values())) for counts in tagged.values()]
            except (AttributeError, KeyError, OverflowError, TypeError):
                yield IndexedDocument(id, problem="the page has no body with tokenPosCount")
            else:
                yield IndexedDocument(id, [_TREEBANK.get(token, token) for token in tagged], values)


JSON = IndexReader(_is_json, _read_records, ("id_column", "ignore_columns"))
HATHITRUST = IndexReader(_is_json, _read_records)
