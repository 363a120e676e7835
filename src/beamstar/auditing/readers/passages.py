"""What a file holds beside its documents, in the form in which it is searched."""

import re
from collections.abc import Iterable, Iterator, Mapping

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


def in_text_file(where: str, path: FilePath, encoding: str | None) -> Iterator[Passage]:
    """All of a file's text, whatever a reader made of it."""

    def unescaped(found: re.Match[str]) -> str:
        return chr(int(found[1], 16)) if found[1] else " "

    for block in read_blocks(path, encoding=encoding):
        yield Passage(where, _JSON_ESCAPE.sub(unescaped, block), "raw")
