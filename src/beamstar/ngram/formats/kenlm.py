"""Opening a KenLM binary, whose n-grams are then used in place.

The layout is in docs/reference/ngram-formats.md.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.ngram.arrays import Floats, Ints
from beamstar.ngram.formats.kenlm_checks import hash_words, links_are_sound, survey
from beamstar.ngram.formats.store import CHECKED_SIZE, Contents, Traits, describe_words
from beamstar.ngram.formats.trie_builder import SortedLevel, build_trie
from beamstar.ngram.limits import MAX_ORDER
from beamstar.ngram.query import kenlm as query
from beamstar.ngram.query.kenlm import LEVEL, LOG_TEN, WIDEST_FIELD, KenlmTables, Level
from beamstar.ngram.query.scores import ScoredBatch
from beamstar.ngram.text import MARKERS
from beamstar.ngram.vocabulary import build_table

_FIRST_LINE = b"mmap lm http://kheafield.com/code format version 5\n"
_KNOWN_NUMBERS = struct.pack("<3f3IQ", 0, 1, -0.5, 1, 2**32 - 1, 0, 1)
_PARAMETERS = struct.Struct("<B3xfI?3xI")  # Order, buckets per n-gram, kind, has words, version.
_PROBING, _REST_PROBING, _TRIE, _QUANTISED, _COMPRESSED, _BOTH = range(6)
_WORD_BUCKET = np.dtype([("hash", "<u8"), ("id", "<u4")])
_MOST_QUANTISED_BITS = 25


@dataclass(frozen=True, eq=False)
class KenlmBinary:
    """The n-grams of a binary. They can be looked up, but not listed."""

    name: str
    tables: KenlmTables
    counts: list[int]

    def score_ids(self, ids: Ints, starts: Ints) -> ScoredBatch:
        """Score sentences whose ids stand end to end, with their markers."""
        scores = ScoredBatch(ids, starts, np.zeros(len(ids)), np.zeros(len(ids), np.uint8))
        query.score_sentences(self.tables, scores, query.empty_context(self.tables))
        return scores

    def fill(self, history: Sequence[int], row: Floats) -> None:
        """Write the score of each word after `history` into `row`."""
        context = query.empty_context(self.tables)
        for word in history:
            query.score_word(self.tables, context, word, context)
        query.score_each_word(self.tables, context, row, context.copy())

    def highest_score(self) -> float:
        """An upper bound, never below 0, on any word's score after any history."""
        return LOG_TEN * sum(backoff for _, backoff in self.surveys)

    @cached_property
    def surveys(self) -> list[tuple[int, float]]:
        return [survey(self.tables, depth) for depth in range(len(self.counts))]


class _Parts:
    """Hands out the file's parts in order."""

    def __init__(self, data: memoryview, name: str) -> None:
        self.data, self.name, self.place = data, name, 0

    def skip(self, size: int) -> int:
        """Where the next `size` bytes start."""
        start, self.place = self.place, self.place + size
        if self.place > len(self.data):
            raise self.damaged("it is cut short, or its header is wrong")
        return start

    def take(self, size: int) -> memoryview:
        return self.data[self.skip(size) : self.place]

    def damaged(self, cause: str) -> BeamstarError:
        return BeamstarError(f"{self.name}: the KenLM binary is damaged: {cause}")

    def unsupported(self, cause: str) -> BeamstarError:
        return BeamstarError(
            f"{self.name}: this KenLM binary has a layout that beamstar does not read: {cause}; "
            "give the ARPA file that it was built from"
        )


def read_kenlm(data: memoryview, name: str, verify: bool | None) -> tuple[Contents, KenlmBinary]:
    """The words with their own scores, as a model of order 1; and the whole model."""
    parts = _Parts(data, name)
    kind, spread, counts = _read_header(parts)
    levels = np.zeros(len(counts), LEVEL)
    if is_trie := kind >= _TRIE:
        hashes = _lay_out_trie(parts, levels, counts, kind)
    else:
        hashes = _lay_out_probing(parts, levels, counts, kind, spread)
    listed, levels[0].records = _read_words(parts, hashes), len(hashes) + 1
    words, ids, log_probs = _number_words(parts, listed, levels[0])
    tables = KenlmTables(np.frombuffer(data, np.uint8), levels, ids, is_trie)
    binary = KenlmBinary(name, tables, [len(words), *counts[1:]])
    if len(data) <= CHECKED_SIZE if verify is None else verify:
        _verify(parts, binary)
    unigrams = SortedLevel(np.arange(len(words), dtype=np.uint64), np.arange(len(words)))
    casing, knows_punctuation = describe_words(words)
    traits = Traits("backoff", "whitespace", casing, False, knows_punctuation)
    return Contents(traits, build_table(words), build_trie([unigrams], [log_probs], [])), binary


def _read_header(parts: _Parts) -> tuple[int, float, list[int]]:
    """The kind of file, its buckets for each n-gram, and its number of n-grams of each order."""
    if b"incomplete" in (first_line := bytes(parts.data[:56])):
        raise parts.damaged("build_binary did not finish it")
    parts.skip(len(_FIRST_LINE))
    if not first_line.startswith(_FIRST_LINE):
        raise parts.unsupported("its format's version is not 5")
    parts.skip(-parts.place % 8)
    if parts.take(len(_KNOWN_NUMBERS)) != _KNOWN_NUMBERS:
        raise parts.unsupported("it is big-endian, or of the old 32-bit format, or else damaged")
    order, spread, kind, has_words, version = _PARAMETERS.unpack(parts.take(_PARAMETERS.size))
    if kind > _BOTH or version != (kind >= _TRIE):
        raise parts.unsupported(f"its kind is {kind}, in version {version}")
    if not has_words:
        raise parts.unsupported("it was built with -v, so it does not hold its words")
    counts = np.frombuffer(parts.take(8 * order), "<u8").tolist()
    if not 2 <= order <= MAX_ORDER or not 1 <= spread < 2**32 or not 0 < max(counts) < 2**48:
        raise parts.damaged("its header is wrong")
    parts.skip(-parts.place % 8)
    return kind, spread, counts


def _lay_out_probing(
    parts: _Parts, levels: NDArray[np.void], counts: list[int], kind: int, spread: float
) -> NDArray[np.uint64]:
    """Fill in `levels`, and return the hash of each word after `<unk>`."""

    def buckets(count: int) -> int:
        return max(count + 1, int(np.float32(spread) * np.float32(count)))

    if version := struct.unpack("<II", parts.take(8))[0]:
        raise parts.unsupported(f"its vocabulary is of version {version}")
    table = np.frombuffer(parts.take(buckets(counts[0]) * _WORD_BUCKET.itemsize), _WORD_BUCKET)
    table = np.sort(table[table["hash"] != 0], order="id")
    if len(table) > counts[0] or (table["id"] != np.arange(1, len(table) + 1)).any():
        raise parts.damaged("its table of words is wrong")
    for depth, (level, count) in enumerate(zip(levels, counts, strict=True)):
        level.records, level.prob = (buckets(count), 64) if depth else (count + 1, 0)
        level.prob_bits, level.bits = 31, level.prob + 32
        if depth < len(counts) - 1:
            level.backoff, level.backoff_bits = level.bits, 32
            level.bits += 64 if kind == _REST_PROBING else 32
        level.start = parts.skip(int(level.records) * int(level.bits) // 8)
    return table["hash"]


def _lay_out_trie(
    parts: _Parts, levels: NDArray[np.void], counts: list[int], kind: int
) -> NDArray[np.uint64]:
    """Fill in `levels`, and return the hash of each word after `<unk>`."""
    table = np.frombuffer(parts.take(8 + 8 * counts[0]), "<u8")
    if table[0] >= counts[0]:
        raise parts.damaged("its table of words is wrong")
    levels["prob_bits"], levels["backoff_bits"][:-1], levels["records"] = 31, 32, counts
    if kind in (_QUANTISED, _BOTH):
        _lay_out_bins(parts, levels[1:])
    first: Level = levels[0]
    first.bits, first.backoff, first.link, first.link_bits = 128, 32, 64, WIDEST_FIELD
    first.start = parts.skip(16 * (counts[0] + 2))
    level: Level
    for depth, level in enumerate(levels[1:], 1):
        level.word_bits = level.prob = level.backoff = counts[0].bit_length()
        if level.prob_table:
            level.prob += level.backoff_bits
        else:
            level.backoff += level.prob_bits
        level.link = level.word_bits + level.prob_bits + level.backoff_bits
        if depth < len(counts) - 1:
            level.link_bits = counts[depth + 1].bit_length()
            if kind in (_COMPRESSED, _BOTH):
                _lay_out_high_links(parts, level, counts[depth + 1])
        level.bits = level.link + level.link_bits
        level.start = parts.skip(((counts[depth] + 1) * int(level.bits) + 7) // 8 + 8)
    return table[1 : 1 + table[0]]


def _lay_out_bins(parts: _Parts, levels: NDArray[np.void]) -> None:
    version, prob_bits, backoff_bits = parts.take(8)[:3]
    if version != 2:
        raise parts.unsupported(f"its quantisation is of version {version}")
    if max(prob_bits, backoff_bits) > _MOST_QUANTISED_BITS:
        raise parts.damaged("its quantisation is wrong")
    level: Level
    for level in levels:
        level.prob_bits, level.prob_table = prob_bits, parts.skip(4 << prob_bits)
        if level.backoff_bits:
            level.backoff_bits, level.backoff_table = backoff_bits, parts.skip(4 << backoff_bits)


def _lay_out_high_links(parts: _Parts, level: Level, last_link: int) -> None:
    """As many top bits of each link are kept apart as make the file smallest, up to a limit."""
    version, most = parts.take(2)
    if version:
        raise parts.unsupported(f"its array compression is of version {version}")
    start, bits, links = parts.place - 2, int(level.link_bits), int(level.records) + 1
    apart = min(
        range(min(bits, most) + 1), key=lambda top: 64 * (last_link >> bits - top) - links * top
    )
    level.link_bits, level.high_link_count = bits - apart, (last_link >> bits - apart) + 1
    level.high_links = start + -start % 8 + 8
    parts.skip(8 * int(level.high_link_count) + 13)


def _read_words(parts: _Parts, hashes: NDArray[np.uint64]) -> list[bytes]:
    """They end the file, and so give the last records the padding that kernels need."""
    text = bytes(parts.data[parts.place :])
    *listed, rest = text.split(b"\0")
    if rest or len(listed) != len(hashes) + 1 or listed[0] != b"<unk>" or len(text) < 8:
        raise parts.damaged("it is cut short, or its words are not where they should be")
    padded = np.frombuffer(text + bytes(8), np.uint8)
    found = np.empty(len(listed), np.uint64)
    hash_words(padded, np.flatnonzero(padded[: len(text)] == 0), found)
    if b"" in listed or (found[1:] != hashes).any():
        raise parts.damaged("its words do not match their hashes")
    return listed


def _number_words(
    parts: _Parts, listed: list[bytes], level: Level
) -> tuple[list[bytes], NDArray[np.int64], Floats]:
    """Our vocabulary, and KenLM's number and the score of each word in it.

    A marker that the file lacks is `<unk>`. A word that is listed twice, as `</s>` is by a
    well-known recipe, is the first of those that end any bigram.
    """
    size, width = len(listed), int(level.bits) // 8
    records = np.frombuffer(parts.data, "<u4", (size + 1) * width // 4, level.start)
    records = records.reshape(size + 1, -1)
    ends_bigram = np.diff(records[:, 2]) != 0 if level.link_bits else np.ones(size, bool)
    preferred = np.argsort(~ends_bigram, kind="stable").tolist()
    numbers = {listed[number]: number for number in reversed(preferred)}
    words = list(dict.fromkeys([*(marker.encode() for marker in MARKERS), *listed]))
    ids = np.array([numbers.get(word, 0) for word in words], np.int64)
    return words, ids, -np.abs(records[ids, 0].view("<f4")) * np.float32(LOG_TEN)


def _verify(parts: _Parts, binary: KenlmBinary) -> None:
    tables = binary.tables
    for depth, (found, _) in enumerate(binary.surveys):
        is_linked = not (depth and tables.is_trie) or links_are_sound(tables, depth - 1)
        if not is_linked or found < (binary.counts[depth] if depth else 0):
            raise parts.damaged(f"its {depth + 1}-grams are not as KenLM writes them")
