"""What a file holds beside its documents, in the form in which it is searched."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from beamstar.auditing.index import Passage, quote
from beamstar.io.files import FilePath, read_blocks
from beamstar.io.tables import cell_text

_JSON_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[bfnrt])")


def column(name: object) -> str:
    return f"the column {quote(str(name))}"


def binary(where: str) -> str:
    """The reason for a blind spot."""
    return f"it holds binary data that was not read, in {where}"


def is_sentence(text: str) -> bool:
    """Whether a cell has enough words to be a document's text, and not a label."""
    return text.count(" ") > 3


def in_cells(where: str, cells: Iterable[str]) -> Iterator[Passage]:
    return (Passage(where, cell) for cell in cells if cell.strip())


def in_value(where: str, value: object) -> Iterator[Passage]:
    """Every key, text and number within a JSON value."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, Mapping):
            pending += [*item.values(), *item]
        elif isinstance(item, list | tuple):
            pending += reversed(item)
        elif not isinstance(item, bool) and (text := cell_text(item)):
            yield Passage(where, text)


def with_json_decoded(passages: Iterable[Passage]) -> Iterator[Passage]:
    """The escapes of a cell that holds JSON would hide its words, as in `Jos\\u00e9`."""
    for passage in passages:
        if passage.form == "text" and _JSON_ESCAPE.search(passage.text):
            with suppress(ValueError, RecursionError):
                value = json.loads(passage.text, object_pairs_hook=list)  # A key may repeat.
                yield from with_json_decoded(in_value(passage.where, value))
                continue
        yield passage


def in_text_file(where: str, path: FilePath, encoding: str | None) -> Iterator[Passage]:
    """All of a file's text, whatever a reader made of it."""

    def unescaped(found: re.Match[str]) -> str:
        return chr(int(found[1], 16)) if found[1] else " "

    for block in read_blocks(path, encoding=encoding):
        yield Passage(where, _JSON_ESCAPE.sub(unescaped, block), "raw")
