"""From lines of text to word ids: a kernel takes the usual pieces, and Python the rest."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from beamstar.ngram.arrays import Ints
from beamstar.ngram.formats.scanner import (
    NOT_FOUND,
    TokenSpans,
    as_text,
    count_lines,
    read_sentences,
)
from beamstar.ngram.trie import UNKNOWN
from beamstar.ngram.vocabulary import WordTable


def read_ids(
    table: WordTable,
    lines: bytes,
    is_prose: bool,
    resolve: Callable[[bytes], Sequence[int]] | None,
    renumber: Ints | None = None,
) -> tuple[Ints, Ints]:
    """The ids of each line between its markers, end to end; and where each line starts.

    `resolve` gives the ids of a piece that is not plainly one word of `table`; without it, such a
    piece is unknown. `renumber` maps the ids of `table` to those that are wanted.
    """
    count = count_lines(lines)
    size = len(lines) // 2 + 2 * count + 1  # A piece takes a space; a line adds two markers.
    found = TokenSpans(*(np.empty(length, np.int64) for length in (size, size, size, count + 1)))
    _, starts, stops, line_starts = found
    read_sentences(table, as_text(lines), is_prose, NOT_FOUND if resolve else UNKNOWN, found)
    ids = found.ids[: line_starts[-1]]
    unresolved = np.flatnonzero(ids == NOT_FOUND) if resolve else ids[:0]
    if renumber is not None:
        ids = renumber[ids]
    if resolve is None or not len(unresolved):
        return ids, line_starts
    spans = map(slice, starts[unresolved].tolist(), stops[unresolved].tolist())
    ids, places = _splice(ids, unresolved, list(map(resolve, map(lines.__getitem__, spans))))
    return ids, places[line_starts]


def _splice(ids: Ints, places: Ints, replacements: list[Sequence[int]]) -> tuple[Ints, Ints]:
    """`ids` with a list in place of each of `places`; and where each old place now is."""
    lengths = np.ones(len(ids), np.int64)
    lengths[places] = np.fromiter(map(len, replacements), np.int64, len(places))
    ids[places] = NOT_FOUND
    ids = np.repeat(ids, lengths)
    ids[ids == NOT_FOUND] = np.fromiter(chain.from_iterable(replacements), np.int64)
    return ids, np.append(0, np.cumsum(lengths))
