"""Our model file: a header and flat arrays, mapped into memory. See docs/ngram-formats.md."""

import io
import json
import math
import mmap
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.ngram.text import MARKERS, TOKENIZERS
from beamstar.ngram.trie import Trie
from beamstar.ngram.vocabulary import Vocabulary, WordTable, shift_for

MAGIC = b"beamstar n-gram\0"
VERSION = 1
MAX_ORDER = 64
MAX_NODES = 2**32 - 2
CHECKED_SIZE = 2**30
"""A file of up to this many bytes has its arrays checked against their checksum when opened."""

_PREFIX = struct.Struct("<16sIIII")  # Magic, version, header's length and CRC, arrays' checksum.
_PAGE = 4096
_STEP = 2**22
_ALIGNMENT = 64
_TRIE_ARRAYS = {"word": "<u4", "log_prob": "<f4", "backoff": "<f4", "first_child": "<u4"}
_TABLE_ARRAYS = {"text": "u1", "offsets": "<i8", "slots": "<u8"}
_SENTENCE_MARKS = frozenset(".,?!。，？！।؟،")


@dataclass(frozen=True)
class Traits:
    """What a model knows about itself, beside its n-grams."""

    smoothing: str  # stupid-backoff, kneser-ney, or backoff for a model made elsewhere
    tokenizer: str
    casing: str  # Of the vocabulary: lower, upper or mixed.
    folds: bool  # Whether a token that is not found as typed is looked up folded.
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
    blocks: dict[str, Iterable[NDArray[Any]]]


def draft_of(contents: Contents) -> StreamedModel:
    blocks: dict[str, Any] = {name: [getattr(contents.trie, name)] for name in _TRIE_ARRAYS}
    sizes = np.diff(contents.trie.level_start).tolist()
    return StreamedModel(contents.traits, contents.table, sizes, blocks)


def _lengths(header: dict[str, Any]) -> dict[str, int]:
    """The length of each array, in the order in which they are stored."""
    sizes = header["sizes"]
    nodes, inner = sum(sizes), sum(sizes[:-1])
    return {
        "text": header["text_bytes"],
        "offsets": sizes[0] + 1,
        "slots": 2 * header["slots"],
        "word": nodes,
        "log_prob": nodes,
        "backoff": inner,
        "first_child": inner + 1,
    }


def _checksum(pages: Any, crc: int = 0) -> int:
    """The CRC of the sums of each page's 64-bit words, which is as quick as reading them."""
    sums = np.frombuffer(pages, "<u8").reshape(-1, _PAGE // 8).sum(axis=1, dtype="<u8")
    return zlib.crc32(sums.data, crc)


def write(stream: BinaryIO, draft: StreamedModel) -> None:
    """Write a model to an empty stream that can seek."""
    header = asdict(draft.traits) | {
        "sizes": draft.sizes,
        "text_bytes": len(draft.table.text),
        "slots": len(draft.table.slots) // 2,
    }
    encoded = json.dumps(header).encode()
    head = bytes(_PREFIX.size) + encoded
    head += bytes(-len(head) % _PAGE)
    checksum, skipped = 0, len(head)
    for step in _in_steps(chain([head], _array_bytes(draft))):
        checksum, skipped = _checksum(step[skipped:], checksum), 0
        stream.write(step)
    stream.seek(0)
    stream.write(_PREFIX.pack(MAGIC, VERSION, len(encoded), zlib.crc32(encoded), checksum))
    stream.flush()


def _array_bytes(draft: StreamedModel) -> Iterator[Any]:
    blocks = draft.blocks | {name: [getattr(draft.table, name)] for name in _TABLE_ARRAYS}
    size = 0
    for name, dtype in (_TABLE_ARRAYS | _TRIE_ARRAYS).items():
        for block in blocks[name]:
            yield (data := np.ascontiguousarray(block, dtype).view(np.uint8))
            size += len(data)
        yield bytes(-size % _ALIGNMENT)
        size += -size % _ALIGNMENT
    yield bytes(-size % _PAGE)


def _in_steps(parts: Iterable[Any]) -> Iterator[memoryview]:
    """The same bytes, `_STEP` at a time. Written so, Linux can cache and map them in huge pages."""
    step, filled = np.empty(_STEP, np.uint8).data, 0
    for whole in parts:
        part = memoryview(whole)
        while size := min(len(part), _STEP - filled):
            step[filled : filled + size], part = part[:size], part[size:]
            filled = (filled + size) % _STEP
            if not filled:
                yield step
    yield step[:filled]


def view(stream: Any) -> memoryview:
    """A read-only view of a whole stream: mapped if it is a plain file, else read."""
    if isinstance(getattr(stream, "raw", None), io.FileIO) and stream.seekable():
        mapped = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        with suppress(AttributeError, OSError):  # Lookups are a quarter faster with huge pages.
            mapped.madvise(mmap.MADV_HUGEPAGE)
        return memoryview(mapped)
    if isinstance(stream, io.BytesIO):
        return stream.getbuffer().toreadonly()
    return memoryview(stream.read())


def read(data: memoryview, name: str, verify: bool | None = None) -> Contents:
    """The model in `data`, without a copy. `verify=None` goes by `CHECKED_SIZE`."""
    header, body, checksum = _read_header(data, name)
    places, end = {}, body
    dtypes, lengths = _TABLE_ARRAYS | _TRIE_ARRAYS, _lengths(header)
    for array, length in lengths.items():
        places[array] = end
        end += length * np.dtype(dtypes[array]).itemsize
        end += -end % _ALIGNMENT
    end += -end % _PAGE
    if len(data) != end:
        cause = "cut short" if len(data) < end else "damaged"
        raise BeamstarError(f"{name}: the model is {cause}: {len(data):,} bytes, not {end:,}")
    if verify is None:
        verify = end <= CHECKED_SIZE
    if verify and _checksum(data[body:]) != checksum:
        raise BeamstarError(f"{name}: the model is damaged: its checksum is wrong")
    arrays: dict[str, Any] = {
        array: np.frombuffer(data, np.dtype(dtypes[array]).name, length, places[array])
        for array, length in lengths.items()
    }
    traits = Traits(**{field.name: header[field.name] for field in fields(Traits)})
    table = WordTable(
        **{key: arrays[key] for key in _TABLE_ARRAYS}, shift=shift_for(header["sizes"][0])
    )
    if tuple(Vocabulary(table)[: len(MARKERS)]) != MARKERS:
        raise BeamstarError(f"{name}: the model is damaged: its vocabulary is wrong")
    level_start = np.cumsum([0, *header["sizes"]])
    level_start.flags.writeable = False
    trie = Trie(
        **{key: arrays[key] for key in _TRIE_ARRAYS},
        level_start=level_start,
        log_factor=traits.log_factor,
    )
    return Contents(traits, table, trie)


def _read_header(data: memoryview, name: str) -> tuple[dict[str, Any], int, int]:
    """The header, where the arrays start, and their checksum."""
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
    end = _PREFIX.size + length
    encoded = data[_PREFIX.size : end]
    try:
        header = json.loads(bytes(encoded)) if zlib.crc32(encoded) == crc else {}
        sound = _is_sound(header)
    except (ValueError, KeyError, TypeError, RecursionError):
        sound = False
    if not sound:
        raise BeamstarError(f"{name}: the model is damaged: its header is wrong")
    return header, end + -end % _PAGE, checksum


def _is_sound(header: dict[str, Any]) -> bool:
    sizes = header["sizes"]
    numbers = [*sizes, header["text_bytes"], header["slots"], header["total_count"] or 0]
    return (
        all(isinstance(header[field.name], field.type) for field in fields(Traits))  # type: ignore[arg-type]
        and all(type(number) is int and number >= 0 for number in numbers)
        and 1 <= len(sizes) <= MAX_ORDER
        and len(MARKERS) <= sizes[0] <= sum(sizes) <= MAX_NODES
        and header["tokenizer"] in TOKENIZERS
        and -math.inf < header["log_factor"] <= 0
    )
