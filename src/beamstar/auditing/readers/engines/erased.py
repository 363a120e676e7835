"""What deleted rows left in an SQLite file.

Unless `secure_delete` is on, SQLite does not wipe the space that it frees. That space is found by
the file format's own lists, and searched for text and for the leaves of FTS5 indexes. Part of it
may be overwritten past reading, so any that holds more than a copy of live data is a blind spot.
"""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import numpy as np

from beamstar.auditing.index import Index, Passage
from beamstar.auditing.readers.engines.databases import LOGS
from beamstar.auditing.readers.source import IndexFile
from beamstar.io.files import open_bytes, seekable

_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}  # By the type of a b-tree page.
_WORD = rb"[0-9A-Za-z\x80-\xff]{3,}"
_UTF16_WORD = rb"(?:[0-9A-Za-z\x80-\xff][\x00-\x1f]){2,}[0-9A-Za-z\x80-\xff]"
_TEXT = re.compile(r"\w[^\x00-\x1f\ufffd]* [^\x00-\x1f\ufffd]* [^\x00-\x1f\ufffd]*")
_BLOCK, _LONGEST_LEAF = 2**20, 2**16
_FREED = (
    "its free space holds remains of deleted or changed rows, not all of which can be read; FTS5's "
    "'optimize', and then VACUUM, remove them"
)
_LOGGED = (
    "it has a write-ahead log or a journal, which may keep deleted rows; close the database, and "
    "audit it alone"
)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number at `at`, and where the next starts."""
    value = 0
    for at in range(at, at + 9):  # noqa: B020
        value = value << 7 | data[at] & 127
        if data[at] < 128:
            break
    return value, at + 1


def terms_of_leaf(data: bytes, start: int) -> Iterator[str]:
    """The terms of the FTS5 leaf at `start`, for as long as they are well formed.

    A leaf's footer gives each term's offset. A term is stored as the number of bytes that it shares
    with the one before, and then the rest. Its first byte is "0", unless it is only a prefix.
    """
    size = int.from_bytes(data[start + 2 : start + 4])
    footer, offset, term = start + size, 0, b""
    with suppress(IndexError):
        while True:
            step, footer = _varint(data, footer)
            if not step or (offset := offset + step) >= size:
                return
            shared, at = _varint(data, start + offset) if term else (0, start + offset)
            length, at = _varint(data, at)
            if shared > len(term) or not 0 < length <= start + size - at:
                return
            term = term[:shared] + data[at : at + length]
            if term.startswith(b"0") and (text := term[1:].decode(errors="replace")).isprintable():
                yield text


def _leaves_in(data: bytes) -> Iterator[int]:
    """Where a leaf may start: its size leads to a footer, and that to a term."""
    for base in range(0, len(data), _BLOCK):
        block = data[base : base + _BLOCK + _LONGEST_LEAF]
        byte = np.frombuffer(block + bytes(_LONGEST_LEAF + 4), np.uint8).astype(np.int32)
        at = np.arange(min(_BLOCK, len(block)))
        size = byte[at + 2] << 8 | byte[at + 3]
        first, second = byte[at + size], byte[at + size + 1]
        offset = np.where(first < 128, first, (first & 127) << 7 | second & 127)
        fits = (offset >= 4) & (offset < size) & (byte[at + offset + 1] == ord("0"))
        yield from (base + at[fits & ((byte[at] << 8 | byte[at + 1]) < size)]).tolist()


def _free_spans(data: mmap.mmap) -> Iterator[tuple[int, int]]:
    """The free pages, the unused space within b-tree pages, and anything after the last page."""

    def number(at: int, size: int = 2) -> int:
        return int.from_bytes(data[at : at + size])

    size = number(16) if number(16) > 1 else 2**16
    pages = min(number(28, 4) or len(data), len(data) // size)
    free, trunk = set[int](), number(32, 4)
    while 0 < trunk <= pages and trunk not in free:
        start = (trunk - 1) * size
        count = min(number(start + 4, 4), size // 4 - 2)
        leaves = [number(start + 8 + 4 * each, 4) for each in range(count)]
        yield start + 8 + 4 * count, start + size
        yield from (((page - 1) * size, page * size) for page in leaves if 0 < page <= pages)
        free.update(leaves, [trunk])
        trunk = number(start, 4)
    for page in range(1, pages + 1):
        start = (page - 1) * size
        header = start + 100 * (page == 1)
        if page not in free and data[header] in _HEADER_SIZES:
            unused = header + _HEADER_SIZES[data[header]] + 2 * number(header + 3)
            yield unused, start + min(number(header + 5) or size, size)
            block, before = number(header + 1), 0
            while before < block < size:
                yield start + block + 4, start + min(block + number(start + block + 2), size)
                block, before = number(start + block), block
    yield pages * size, len(data)


def _remains(file: IndexFile) -> tuple[list[bytes], bool]:
    """The free space that is not blank, and whether it holds a word that the live pages lack."""
    with (
        open_bytes(file.path) as stream,
        seekable(stream) as whole,
        mmap.mmap(whole.fileno(), 0, access=mmap.ACCESS_COPY) as data,
    ):
        is_utf16 = data[59] > 1  # FTS5 stores its terms in UTF-8 even then.
        word = re.compile(_WORD + b"|" + _UTF16_WORD if is_utf16 else _WORD)
        spans = [(a, b) for a, b in _free_spans(data) if word.search(data[a:b])]
        remains = [data[start:stop] for start, stop in spans]
        for start, stop in spans:  # Only this process's own copy changes.
            data[start:stop] = bytes(stop - start)
        words = (each for part in remains for each in word.findall(part))
        return remains, any(data.find(each, 0) < 0 for each in words)


def examine(file: IndexFile, index: Index, where: str) -> None:
    """Add to `index` what can be read of deleted rows, and say if there may be more."""
    path = os.path.realpath(file.path)
    logs = [
        path + end for end in LOGS if os.path.exists(path + end) and os.path.getsize(path + end)
    ]
    remains, has_erased = _remains(file)
    index.unread += [_LOGGED] if logs else [_FREED] if has_erased else []

    def whole(name: str) -> bytes:
        with open_bytes(name) as stream:
            return stream.read()

    def passages() -> Iterator[Passage]:
        for part in chain(remains, map(whole, [path, *logs] if logs else [])):
            terms = (term for start in _leaves_in(part) for term in terms_of_leaf(part, start))
            yield from (Passage(where, term, "term") for term in terms)
            if has_erased or logs:
                yield Passage(where, part.decode(errors="replace"), "raw")
        for part in remains if has_erased else ():
            yield from (
                Passage(where, text) for text in _TEXT.findall(part.decode(errors="replace"))
            )

    index.passages.append(passages)
