"""Files of texts: a text a line, JSON, JSON Lines, or a column of a table."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from beamstar.errors import BeamstarError
from beamstar.io.files import (
    COMPRESSED_SUFFIXES,
    TEXT_SETTINGS,
    FilePath,
    name_of,
    read_blocks,
    read_lines,
)
from beamstar.io.inputs import tables
from beamstar.io.inputs.literals import opens_literal, parse_literal

TEXT_FIELDS = (
    *("text", "body", "content", "contents", "page_content", "message", "sentence", "original"),
    *("document", "review", "comment", "prompt", "input", "words", "tokens", "bag"),
)
"""The names of a field that holds the text, likeliest first."""

_JSON_SUFFIXES, _TABLE_SUFFIXES = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv")
_REMARKS = ("```", "//")  # Around JSON.
_TITLE_ROWS = 20
_FIELD = re.compile(r'\s*"?[\w.:-]{0,30}"?\s*')


def read_texts(source: FilePath) -> Iterator[str]:
    """Each text of a file. A plain file gives its lines, blank ones included."""
    field, name = TEXT_SETTINGS.get().text_field, name_of(source)
    return (text_of(item, field, name) for item in read_items(source))


def read_text_blocks(source: FilePath) -> Iterator[str]:
    """The texts of a file, as `read_blocks` gives a plain one, whose lines may be of any length."""
    field = TEXT_SETTINGS.get().text_field
    return _text_blocks(source, read_blocks(source), field)


def _text_blocks(source: FilePath, blocks: Iterator[str], field: str | None) -> Iterator[str]:
    if field != "none" and not (os.path.isfile(source) and tables.binary_format(source)):
        top = list(islice(blocks, 1))
        first = next(filter(_has_content, "".join(top).split("\n", _TITLE_ROWS)), "")
        blocks = chain(top, blocks)
        is_named = field or plain_suffix(source) in (*_JSON_SUFFIXES, *_TABLE_SUFFIXES)
        if not (is_named or opens_literal(first) or _is_heading(first)):
            field = "none"
    if field == "none":
        yield from blocks
        return
    for item in _items(source, _lines_in(blocks), field, keeps_counts=False):
        yield text_of(item, field, name_of(source)) + "\n"


def _lines_in(blocks: Iterable[str]) -> Iterator[str]:
    pending: list[str] = []
    for block in blocks:
        *whole, rest = block.split("\n")
        for line in whole:
            yield "".join([*pending, line])
            pending.clear()
        pending.append(rest)


def read_bag_lines(source: FilePath) -> Iterator[str]:
    """Each bag of a file as a line: words, or a JSON object of counts."""
    field, name = TEXT_SETTINGS.get().text_field, name_of(source)
    return (_bag_line(item, field, name) for item in read_items(source, keeps_counts=True))


def read_items(source: FilePath, *, keeps_counts: bool = False) -> Iterator[object]:
    """A file's lines, JSON values, or rows as dicts. Text is streamed, but for one JSON value.

    With `keeps_counts`, a line that is a JSON object of numbers stays a line.
    """
    field, lines = TEXT_SETTINGS.get().text_field, read_lines(source)
    return lines if field == "none" else _items(source, lines, field, keeps_counts)


def _items(
    source: FilePath, lines: Iterator[str], field: str | None, keeps_counts: bool
) -> Iterator[object]:
    name, suffix = name_of(source), plain_suffix(source)
    format = tables.binary_format(source) if os.path.isfile(source) else None
    if format == "parquet":
        for batch in tables.read_parquet(source).to_batches(1024):
            yield from batch.to_pylist()
        return
    if format == "workbook":
        sheets = tables.read_sheets(source)
        if len(sheets) > 1:
            raise BeamstarError(f"{name} has {len(sheets)} sheets; save the one of texts alone")
        yield from _records(chain.from_iterable(sheets.values()), field, name)
        return
    top = []
    for line in lines:
        top.append(line)
        if _has_content(line):
            break
    first, lines = "".join(top[-1:]), chain(top, lines)
    if opens_literal(first) or suffix in _JSON_SUFFIXES:
        lines = (line for line in lines if not line.startswith(_REMARKS))
        yield from _values(first, lines, name, suffix, keeps_counts)
    elif suffix in _TABLE_SUFFIXES or field or _is_heading(first):
        top = list(islice(lines, _TITLE_ROWS))
        delimiter = max(",;\t|", key=lambda mark: _fit_of(top, mark, field))
        yield from _records(tables.delimited_rows(chain(top, lines), delimiter, name), field, name)
    elif keeps_counts:
        yield from (_parsed(line, keeps_counts) if opens_literal(line) else line for line in lines)
    else:
        yield from lines


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not line.startswith(_REMARKS)


def plain_suffix(source: FilePath) -> str:
    """A file's suffix, before that of any compression."""
    path = Path(os.fspath(source).lower())
    return Path(path.stem).suffix if path.suffix in (*COMPRESSED_SUFFIXES, ".zip") else path.suffix


def _is_heading(line: str) -> bool:
    """Such as `id,text`. Prose has a space after its commas."""
    fields = re.split(r"[,;\t]", line.lower())
    is_named = any(field.strip('"') in TEXT_FIELDS[:8] for field in fields)
    is_tight = all(_FIELD.fullmatch(field) and field[:1] != " " for field in fields)
    return len(fields) > 1 and is_named and is_tight


def _fit_of(lines: list[str], delimiter: str, field: str | None) -> tuple[bool, int]:
    rows = [[cell.strip('" ') for cell in line.split(delimiter)] for line in lines if line.strip()]
    named = (row for row in rows if _text_key(row, field) is not None)
    heading = next(named, None)
    return heading is not None, len(heading or (rows or [[]])[0])


def _text_key(keys: Iterable[object], field: str | None) -> object:
    by_name = {str(key) if field else str(key).strip().lower(): key for key in keys}
    return next((by_name[n] for n in ([field] if field else TEXT_FIELDS) if n in by_name), None)


def _records(rows: Iterator[tables.Row], field: str | None, name: str) -> Iterator[object]:
    """The rows below the heading. One column needs no heading."""
    top = [cells for _, cells in islice(rows, _TITLE_ROWS)]
    body = chain(top, (cells for _, cells in rows))
    start = next((n for n, cells in enumerate(top) if _text_key(cells, field) is not None), None)
    if start is None and not field and all(len(cells) == 1 for cells in top):
        yield from (",".join(cells) for cells in body)
        return
    heading = next(islice(body, start or 0, None), [])
    for cells in body:
        if len(heading) == 1:  # A comma that was not quoted can only be the text's own.
            cells = [", ".join(cells)]
        if any(cell.strip() for cell in cells[len(heading) :]):
            raise BeamstarError(f"{name}: a row has more cells than the heading: {cells!r:.80}")
        if cells != heading and (len(heading) == 1 or any(map(str.strip, cells))):
            yield dict(zip(heading, chain(cells, [""] * len(heading)), strict=False))


def _values(
    first: str, lines: Iterator[str], name: str, suffix: str, keeps_counts: bool
) -> Iterator[object]:
    """The values of a file with one on each line, or the items of a file that is one value."""
    value = parse_literal(first)
    if value is None and re.fullmatch(r"[^\"']*[\[{(]\s*|.*[\[{(,]\s*", first):
        whole = list(lines)
        value, lines = parse_literal("\n".join(whole)), iter(whole)
        if value is not None:
            yield from _contents(value)
            return
        if suffix == ".json":
            raise BeamstarError(f"{name}: this starts as JSON, but is not valid")
    elif value is not None and _contents(value) != [value]:
        top = list(islice(filter(str.strip, lines), 2))
        if len(top) == 1:
            yield from _contents(value)
            return
        lines = chain(top, lines)
    is_json = suffix in _JSON_SUFFIXES
    for number, line in enumerate(lines, 1):
        if opens_literal(line) or line == "{}" or (is_json and line.startswith('"')):
            item = _parsed(line, keeps_counts)
            if item is line and value is not None and not keeps_counts:
                raise BeamstarError(f"{name}, line {number}: not valid JSON, as the first line is")
            yield item
        elif line.strip() or not (is_json or value):
            yield line


def _contents(value: list[object] | dict[object, object]) -> list[object]:
    """The items of a value that holds several texts or bags; else the value alone."""
    if isinstance(value, list):
        is_one_bag = all(_is_entry(item) for item in value)
        return [value] if is_one_bag else value
    if isinstance(texts := value.get(_text_key(value, None)), dict) and all(
        isinstance(text, str) for text in texts.values()
    ):  # As pandas writes a table by default.
        columns = {key: column for key, column in value.items() if isinstance(column, dict)}
        return [{key: column.get(row) for key, column in columns.items()} for row in texts]
    lists = [item for item in value.values() if isinstance(item, list)]
    return _contents(lists[0]) if len(lists) == 1 and _contents(lists[0]) != lists else [value]


def _is_entry(item: object) -> bool:
    """Whether `item` is a word, or a word with its count."""
    if isinstance(item, list | tuple):
        return len(item) == 2 and isinstance(item[0], str) and isinstance(item[1], int | float)
    return isinstance(item, str) and len(item.split()) <= 1


def _parsed(line: str, keeps_counts: bool) -> object:
    value: object = parse_literal(line)
    with suppress(ValueError):
        value = json.loads(line) if line.startswith('"') else value
    is_counts = isinstance(value, dict) and _text_key(value, None) is None and _are_numbers(value)
    is_kept = keeps_counts and is_counts and re.match(r'\s*\{\s*["}]', line)
    return line if value is None or is_kept else value


def _are_numbers(record: Mapping[object, object]) -> bool:
    return not any(isinstance(value, dict | list) for value in record.values())


def text_of(item: object, field: str | None, name: str) -> str:
    """The text in an item of `read_items`."""
    if item == {}:
        return ""
    if isinstance(item, Mapping):
        key = _text_key((key for key in item if field or _is_text(item[key])), field)
        texts = [each for each, value in item.items() if isinstance(value, str)]
        if key is None and (field or len(texts) != 1):
            problem = f"has no field {field!r}" if field else "does not say which field is the text"
            raise BeamstarError(
                f"{name} {problem}; name one of {', '.join(map(str, item)):.200} with "
                "--text-field, or pass --text-field none to read its lines as they are"
            )
        item = item[texts[0] if key is None else key]
    if isinstance(item, list | tuple) and all(isinstance(word, str) for word in item):
        return " ".join(item)
    if isinstance(item, Mapping | list | tuple):
        raise BeamstarError(f"{name}: expected a text, found {item!r:.60}")
    return item if isinstance(item, str) else tables.cell_text(item)


def _is_text(value: object) -> bool:
    return value is None or value != value or isinstance(value, str | list | tuple)


def _bag_line(item: object, field: str | None, name: str) -> str:
    if isinstance(item, dict):
        nested = [value for value in item.values() if isinstance(value, dict | list)]
        cells = {key: str(value).strip() for key, value in item.items()}
        numbers = {key: cell for key, cell in cells.items() if re.fullmatch(r"\d+(\.0*)?", cell)}
        if field in item or (len(nested) == 1 and not field):
            item = item[field] if field else nested[0]
        elif len(numbers) > 2 and all(isinstance(value, str) for value in item.values()):
            raise BeamstarError(f"{name} is a table of counts, which `beamstar audit` reads")
        elif any(isinstance(item[key], str) and key not in numbers for key in item):
            item = text_of(item, field, name)
    if isinstance(item, list | tuple):
        counts: Counter[str] = Counter()
        for entry in item:
            if _is_entry(entry) and not isinstance(entry, str):
                counts[entry[0]] += entry[1]
            else:
                counts[text_of(entry, None, name)] += 1
        item = counts
    if isinstance(item, dict):
        return json.dumps({text_of(k, None, name): v for k, v in item.items()}, default=str)
    return " ".join(text_of(item, field, name).splitlines())
