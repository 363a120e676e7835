"""Reading CMU Sphinx's binary trie files. The layout is in docs/reference/ngram-formats.md."""

import math
from typing import BinaryIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.io.files import read_up_to
from beamstar.ngram.arrays import Floats, Ints
from beamstar.ngram.formats.store import Contents, Traits, describe_words
from beamstar.ngram.formats.trie_builder import NgramLists, backoff_trie, by_id, number_words
from beamstar.ngram.limits import MAX_ORDER
from beamstar.ngram.trie import START
from beamstar.ngram.vocabulary import build_table

_LOG_BASE = math.log(1.0001)
_INDEX_BITS = 16
_UNIGRAM = np.dtype([("log_prob", "<f4"), ("backoff", "<f4"), ("first_child", "<u4")])

Scalar = TypeVar("Scalar", bound=np.generic)


class _SphinxReader:
    def __init__(self, stream: BinaryIO, name: str) -> None:
        self._stream, self._name = stream, name

    def take(self, dtype: type[Scalar] | np.dtype[Scalar], count: int) -> NDArray[Scalar]:
        """The next array in the file. Its numbers are little-endian, as a processor's are."""
        size = np.dtype(dtype).itemsize * count
        if len(data := read_up_to(self._stream, size)) < size:
            raise BeamstarError(
                f"{self._name}: the Sphinx model is cut short: it is smaller than its header says"
            )
        return np.frombuffer(data, dtype)

    def damaged(self, cause: str) -> BeamstarError:
        return BeamstarError(f"{self._name}: the Sphinx model is damaged: {cause}")

    def logs(self, values: Floats) -> Floats:
        if not np.isfinite(values).all():
            raise self.damaged("a score is not a number")
        return (values.astype(np.float64) * _LOG_BASE).astype(np.float32)


def read_sphinx(stream: BinaryIO, name: str) -> Contents:
    """`stream` is positioned after the file's first words, "Trie Language Model"."""
    reader = _SphinxReader(stream, name)
    order = int(reader.take(np.uint8, 1)[0])
    if not 1 <= order <= MAX_ORDER:
        raise reader.damaged(f"its order is {order}")
    counts = reader.take(np.uint32, order).tolist()
    if order > 1:
        reader.take(np.uint8, 4)
    # The scores of each order from 2 up, then its backoffs, which the top order lacks.
    tables = reader.take(np.float32, max(0, 2 * order - 3) << _INDEX_BITS).reshape(
        -1, 1 << _INDEX_BITS
    )
    unigrams = reader.take(_UNIGRAM, counts[0] + 1)
    listing = _read_ngrams(reader, counts, tables, unigrams["first_child"].astype(np.int64))
    listed = reader.take(np.uint8, int(reader.take(np.uint32, 1)[0])).tobytes().split(b"\0")[:-1]
    if not 0 < len(listed) == len(set(listed) - {b""}) == counts[0]:
        raise reader.damaged(f"it does not hold the {counts[0]:,} distinct words that it should")
    words, ids = number_words(listed)
    log_probs = reader.logs(unigrams["log_prob"][:-1])
    floor = float(log_probs[ids != START].min(initial=0)) - math.log(2)
    listing.log_probs.insert(0, by_id(ids, log_probs, len(words), floor))
    listing.backoffs.insert(0, by_id(ids, reader.logs(unigrams["backoff"][:-1]), len(words), 0))
    listing.ngrams[:] = [ids[ngrams] for ngrams in listing.ngrams]

    def refuse_repeats(length: int, _: Ints) -> None:
        raise reader.damaged(f"a {length}-gram stands twice")

    trie = backoff_trie(listing, refuse_repeats)
    casing, knows_punctuation = describe_words(words)
    traits = Traits("backoff", "words", casing, folds=True, knows_punctuation=knows_punctuation)
    return Contents(traits, build_table(words), trie)


def _read_ngrams(
    reader: _SphinxReader, counts: list[int], tables: Floats, first_child: Ints
) -> NgramLists:
    """The orders from 2 up. In the file, a child adds the word before."""
    listing = NgramLists([], [], [])
    ngrams = np.arange(counts[0], dtype=np.uint32)[np.newaxis]
    word_bits = counts[0].bit_length()
    for depth in range(1, len(counts)):
        is_top = depth == len(counts) - 1
        widths = [word_bits, _INDEX_BITS]
        if not is_top:
            widths += [_INDEX_BITS, counts[depth + 1].bit_length()]
        packed = reader.take(np.uint8, ((counts[depth] + 1) * sum(widths) + 7) // 8 + 8)
        # The header may claim more n-grams than the links reach.
        sizes, used = np.diff(first_child), int(first_child[-1])
        if first_child[0] != 0 or used > counts[depth] or (sizes < 0).any():
            raise reader.damaged(f"the links to its {depth + 1}-grams are wrong")
        words, *fields = _unpack(packed, used + 1, widths)
        if (words[:-1] >= counts[0]).any():
            raise reader.damaged(f"a {depth + 1}-gram has a word that the vocabulary lacks")
        ngrams = np.vstack([words[:-1], np.repeat(ngrams, sizes, axis=1)])
        listing.ngrams.append(ngrams)
        if not is_top:
            backoff_index, *fields, first_child = fields
            first_child = first_child.astype(np.int64)
            listing.backoffs.append(reader.logs(tables[2 * depth - 1][backoff_index[:-1]]))
        listing.log_probs.append(reader.logs(tables[2 * depth - 2][fields[0][:-1]]))
    return listing


def _unpack(packed: Ints, records: int, widths: list[int]) -> list[Ints]:
    """Each field of some bit-packed records."""
    windows: Ints = np.ndarray(len(packed) - 7, "<u8", packed, strides=(1,))
    places = np.arange(records, dtype=np.int64) * sum(widths)
    fields = []
    for width in widths:
        bits = windows[places >> 3] >> (places & 7).astype(np.uint8)
        fields.append(bits.astype(np.uint32) & np.uint32((1 << width) - 1))
        places += width
    return fields
