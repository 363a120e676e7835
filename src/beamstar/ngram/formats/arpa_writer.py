"""Writing ARPA files."""

import math
import warnings
from typing import BinaryIO

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar._support.parallel import count_jobs, ordered_map
from beamstar._support.progress import Progress
from beamstar.errors import BeamstarWarning
from beamstar.ngram.arrays import Bytes, Floats, Ints, Span, spans
from beamstar.ngram.formats.store import Contents
from beamstar.ngram.limits import MAX_DEFAULT_JOBS
from beamstar.ngram.trie import Trie
from beamstar.ngram.vocabulary import WordTable

_ROWS = 2**16
_DECIMALS = 7
_LIMIT = 1e9  # Of a logarithm's size, so that it fits in `_NUMBER_BYTES`.
_NUMBER_BYTES = 20
_TAB, _NEWLINE, _SPACE, _MINUS, _POINT, _ZERO = b"\t\n -.0"


def write_arpa(stream: BinaryIO, contents: Contents, progress: Progress) -> None:
    traits, table, trie = contents
    if traits.log_factor and len(trie.level_start) > 3:
        warnings.warn(
            "an ARPA file cannot express all of stupid backoff: it charges the factor only for "
            "histories that it lists, so a word after an unseen history scores higher there",
            BeamstarWarning,
            stacklevel=3,
        )
    sizes = np.diff(trie.level_start).tolist()
    offsets = np.maximum.accumulate(table.offsets.clip(0, len(table.text)))  # Even if damaged.
    table, word_bytes = table._replace(offsets=offsets), np.diff(offsets)

    @np.errstate(invalid="ignore")  # An unchecked file may hold NaN.
    def format_rows(job: tuple[int, Span]) -> Bytes:
        length, (start, stop) = job
        nodes = slice(trie.level_start[length - 1] + start, trie.level_start[length - 1] + stop)
        ngrams = ngrams_of(trie, nodes, length)
        values: list[Floats] = [trie.log_prob[nodes]]
        if length < len(sizes):
            values.append(trie.backoff[nodes].astype(np.float64) + trie.log_factor)
        logs = np.nan_to_num(np.array(values, np.float64) / math.log(10)).clip(-_LIMIT, _LIMIT)
        capacity = word_bytes[ngrams].sum() + (stop - start) * (length + 2 * _NUMBER_BYTES + 2)
        text = np.empty(capacity, np.uint8)
        scaled = np.rint(logs * 10**_DECIMALS).astype(np.int64)
        return text[: _format_lines(table, ngrams, scaled, text)]

    stream.write(b"\\data\\\n")
    stream.writelines(b"ngram %d=%d\n" % pair for pair in enumerate(sizes, 1))
    with progress("Writing", sum(sizes)) as advance:
        for length, size in enumerate(sizes, 1):
            stream.write(b"\n\\%d-grams:\n" % length)
            jobs = [(length, span) for span in spans(size, _ROWS)]
            texts = ordered_map(format_rows, jobs, count_jobs(most=MAX_DEFAULT_JOBS))
            for (_, (start, stop)), text in zip(jobs, texts, strict=True):
                stream.write(text.data)
                advance(stop - start)
    stream.write(b"\n\\end\\\n")


def ngrams_of(trie: Trie, nodes: slice, length: int) -> Ints:
    """[length, nodes] the words of some nodes of one level."""
    ancestors = np.arange(nodes.start, nodes.stop, dtype=np.uint32)
    ngrams = np.empty((length, len(ancestors)), np.uint32)
    for place in reversed(range(length)):
        ngrams[place] = trie.word.take(ancestors, mode="clip")
        if place:
            ancestors = (np.searchsorted(trie.first_child, ancestors, "right") - 1).astype("u4")
    return np.minimum(ngrams, np.uint32(trie.level_start[1] - 1))


@lean
def _format_number(scaled: int, text: Bytes, place: int) -> int:
    """Write `scaled / 10**_DECIMALS` without trailing zeros, and return where it ends."""
    text[place] = _MINUS
    place += scaled < 0
    scaled = abs(scaled)
    point = place + 1
    while scaled >= 10 ** (_DECIMALS + point - place):
        point += 1
    stop = point + 1 + _DECIMALS
    for digit in range(stop - 1, place - 1, -1):
        if digit == point:
            text[digit] = _POINT
        else:
            text[digit], scaled = _ZERO + scaled % 10, scaled // 10
    while text[stop - 1] == _ZERO:
        stop -= 1
    return stop - (stop == point + 1)


@lean_kernel
def _format_lines(table: WordTable, ngrams: Ints, scaled: Ints, text: Bytes) -> int:
    place = as_int(0)
    for row in range(ngrams.shape[1]):
        place = _format_number(scaled[0, row], text, place)
        for column in range(len(ngrams)):
            text[place] = _SPACE if column else _TAB
            word = ngrams[column, row]
            for letter in range(table.offsets[word], table.offsets[word + 1]):
                place += 1
                text[place] = table.text[letter]
            place += 1
        # A word's backoff is written even if it is 0: pyctcdecode knows only words that have one.
        if len(scaled) > 1 and (scaled[1, row] or len(ngrams) == 1):
            text[place] = _TAB
            place = _format_number(scaled[1, row], text, place + 1)
        text[place] = _NEWLINE
        place += 1
    return place
