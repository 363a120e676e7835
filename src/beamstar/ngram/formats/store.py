"""Our model file: a header and flat arrays, used in place. See docs/reference/ngram-formats.md."""

import json
import math
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from itertools import chain
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.io.files import read_up_to
from beamstar.ngram.arrays import Span
from beamstar.ngram.limits import MAX_NODES, MAX_ORDER
from beamstar.ngram.text import MARKERS, TOKENIZERS
from beamstar.ngram.trie import Trie
from beamstar.ngram.vocabulary import Vocabulary, WordTable, shift_for

MAGIC = b"beamstar n-gram\0"
VERSION = 1
CHECKED_SIZE = 2**30
"""A file of up to this many bytes has its arrays checked against their checksum when opened."""

_PREFIX = struct.Struct("<16sIIII")  # Magic, version, header's length and CRC, arrays' checksum.
_PAGE = 4096
_STEP = 2**22
_ALIGNMENT = 64
_TRIE_ARRAYS = {"word": "<u4", "log_prob": "<f4", "backoff": "<f4", "first_child": "<u4"}
_TABLE_ARRAYS = {"text": "u1", "offsets": "<i8", "slots": "<u8"}
_ARRAYS = _TABLE_ARRAYS | _TRIE_ARRAYS  # In the file's order.
_SENTENCE_MARKS = frozenset(".,?!。，？！।؟،")


@dataclass(frozen=True)
class Traits:
    """What a model knows about itself, beside its n-grams."""

    smoothing: str  # stupid-backoff, kneser-ney, or backoff for a model made elsewhere
    tokenizer: str
    casing: str  # Of the vocabulary: lower, upper or mixed.
    folds: bool  # Whether a token that is not found as typed is looked up case-folded.
    knows_punctuation: bool
    total_count: int | None = None
    log_factor: float = 0.0


def describe_words(words: Sequence[bytes]) -> tuple[str, bool]:
    """The `casing` and `knows_punctuation` of a vocabulary."""
    lower = upper = True
    for start in range(len(MARKERS), len(words), 100_000):
        text = b" ".join(words[start : start + 100_000]).decode("utf-8", "replace")
        lower = lower and text == text.lower()
        upper = upper and text == text.upper()
    casing = "lower" if lower else "upper" if upper else "mixed"
    return casing, not {mark.encode() for mark in _SENTENCE_MARKS}.isdisjoint(words)


class Contents(NamedTuple):
    """A whole model."""

    traits: Traits
    table: WordTable
    trie: Trie


class StreamedModel(NamedTuple):
    """A model on its way to a file. Each of the trie's arrays comes as a stream of blocks."""

    traits: Traits
    table: WordTable
    sizes: list[int]  # The number of nodes at each level.
    blocks: dict[str, Iterable[NDArray[np.number]]]


def as_streamed(contents: Contents) -> StreamedModel:
    blocks: dict[str, Iterable[NDArray[np.number]]] = {
        name: [getattr(contents.trie, name)] for name in _TRIE_ARRAYS
    }
    sizes = np.diff(contents.trie.level_start).tolist()
    return StreamedModel(contents.traits, contents.table, sizes, blocks)


class _FileHeader(NamedTuple):
    """What a file says before its arrays."""

    traits: Traits
    sizes: list[int]
    text_bytes: int
    slots: int
    checksum: int

    def layout(self) -> tuple[dict[str, Span], int]:
        """Where each array starts and stops in the file, and the file's size."""
        nodes, inner = sum(self.sizes), sum(self.sizes[:-1])
        lengths = self.text_bytes, self.sizes[0] + 1, 2 * self.slots, nodes, nodes, inner, inner + 1
        places, end = {}, _PAGE
        for (array, dtype), length in zip(_ARRAYS.items(), lengths, strict=True):
            places[array] = end, end + length * np.dtype(dtype).itemsize
            end = _round_up(places[array][1], _ALIGNMENT)
        return places, _round_up(end, _PAGE)


def _round_up(size: int, unit: int) -> int:
    return size + -size % unit


def _checksum(pages: memoryview, crc: int = 0) -> int:
    """The CRC of the sums of each page's 64-bit words, which is as quick as reading them."""
    sums = np.frombuffer(pages, "<u8").reshape(-1, _PAGE // 8).sum(axis=1, dtype="<u8")
    return zlib.crc32(sums.data, crc)


def write(stream: BinaryIO, model: StreamedModel) -> None:
    """Write a model to an empty stream that can seek."""
    header = asdict(model.traits) | {
        "sizes": model.sizes,
        "text_bytes": len(model.table.text),
        "slots": len(model.table.slots) // 2,
    }
    encoded = json.dumps(header).encode()
    head = bytes(_PREFIX.size) + encoded
    head += bytes(-len(head) % _PAGE)
    checksum, skipped = 0, len(head)
    for step in _in_steps(chain([head], _array_bytes(model))):
        checksum, skipped = _checksum(step[skipped:], checksum), 0
        stream.write(step)
    stream.seek(0)
    stream.write(_PREFIX.pack(MAGIC, VERSION, len(encoded), zlib.crc32(encoded), checksum))
    stream.flush()


def _array_bytes(model: StreamedModel) -> Iterator[bytes | memoryview]:
    blocks = model.blocks | {name: [getattr(model.table, name)] for name in _TABLE_ARRAYS}
    size = 0
    for name, dtype in _ARRAYS.items():
        for block in blocks[name]:
            yield (data := np.ascontiguousarray(block, dtype).view(np.uint8).data)
            size += len(data)
        yield bytes(-size % _ALIGNMENT)
        size += -size % _ALIGNMENT
    yield bytes(-size % _PAGE)


def _in_steps(parts: Iterable[bytes | memoryview]) -> Iterator[memoryview]:
    """The same bytes, `_STEP` at a time. Large writes let Linux cache them in huge pages."""
    step, filled = np.empty(_STEP, np.uint8).data, 0
    for whole in parts:
        part = memoryview(whole)
        while size := min(len(part), _STEP - filled):
            step[filled : filled + size], part = part[:size], part[size:]
            filled = (filled + size) % _STEP
            if not filled:
                yield step
    yield step[:filled]


def read_stream(stream: BinaryIO, name: str) -> memoryview:
    """The bytes of a compressed or piped model, up to one byte past the size in its header."""
    data = read_up_to(stream, _PAGE)
    _, size = _read_header(memoryview(bytes(data)), name).layout()
    while block := stream.read(min(_STEP, size + 1 - len(data))):
        data += block
    return memoryview(data).toreadonly()


def read(data: memoryview, name: str, verify: bool | None = None) -> Contents:
    """The model in `data`, without a copy. `verify=None` goes by `CHECKED_SIZE`."""
    header = _read_header(data, name)
    places, size = header.layout()
    if len(data) < size:
        raise BeamstarError(f"{name}: the model is cut short: {len(data):,} bytes, not {size:,}")
    if len(data) > size:
        raise BeamstarError(f"{name}: the model is damaged: it goes on past its {size:,} bytes")
    if verify is None:
        verify = size <= CHECKED_SIZE
    if verify and _checksum(data[_PAGE:]) != header.checksum:
        raise BeamstarError(f"{name}: the model is damaged: its checksum is wrong")
    text, offsets, slots, word, log_prob, backoff, first_child = (
        np.frombuffer(data[start:stop], np.dtype(_ARRAYS[array]).name)
        for array, (start, stop) in places.items()
    )
    table = WordTable(text, offsets, slots, shift_for(header.sizes[0]))
    if tuple(Vocabulary(table)[: len(MARKERS)]) != MARKERS:
        raise BeamstarError(f"{name}: the model is damaged: its vocabulary is wrong")
    level_start = np.cumsum([0, *header.sizes])
    level_start.flags.writeable = False
    trie = Trie(word, log_prob, backoff, first_child, level_start, header.traits.log_factor)
    return Contents(header.traits, table, trie)


def _read_header(data: memoryview, name: str) -> _FileHeader:
    if len(data) < _PAGE:
        raise BeamstarError(f"{name}: the model is cut short: it has only {len(data):,} bytes")
    magic, version, length, crc, checksum = _PREFIX.unpack_from(data)
    if magic != MAGIC:
        raise BeamstarError(f"{name}: not a beamstar model")
    if version != VERSION:
        raise BeamstarError(
            f"{name}: the model has format version {version}, and this beamstar reads version "
            f"{VERSION}; upgrade beamstar"
        )
    encoded = data[_PREFIX.size : min(_PREFIX.size + length, _PAGE)]  # Any real header fits.
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        stored = json.loads(bytes(encoded)) if zlib.crc32(encoded) == crc else {}
        traits = Traits(**{field.name: stored[field.name] for field in fields(Traits)})
        numbers = stored["sizes"], stored["text_bytes"], stored["slots"]
        if _is_sound(header := _FileHeader(traits, *numbers, checksum)):
            return header
    raise BeamstarError(f"{name}: the model is damaged: its header is wrong")


def _is_sound(header: _FileHeader) -> bool:
    traits, sizes = header.traits, header.sizes
    numbers = [*sizes, header.text_bytes, header.slots, traits.total_count or 0]
    return (
        all(isinstance(getattr(traits, field.name), field.type) for field in fields(Traits))  # type: ignore[arg-type]
        and all(type(number) is int and number >= 0 for number in numbers)
        and 1 <= len(sizes) <= MAX_ORDER
        and len(MARKERS) <= sizes[0] <= sum(sizes) <= MAX_NODES
        and traits.tokenizer in TOKENIZERS
        and -math.inf < traits.log_factor <= 0
    )
