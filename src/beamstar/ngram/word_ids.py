"""From lines of text to word ids: a kernel takes the usual pieces, and Python the rest."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from beamstar.ngram.columns import Array
from beamstar.ngram.formats.scanner import NOT_FOUND, Pieces, as_text, count_lines, read_sentences
from beamstar.ngram.trie import UNKNOWN
from beamstar.ngram.vocabulary import WordTable


def read_ids(
    table: WordTable,
    lines: bytes,
    is_prose: bool,
    settle: Callable[[bytes], Sequence[int]] | None,
    renumber: Array | None = None,
) -> tuple[Array, Array]:
    """The ids of each line between its markers, end to end; and where each line starts.

    `settle` gives the ids of a piece that is not plainly one word of `table`; without it, such a
    piece is unknown. `renumber` maps the ids of `table` to those that are wanted.
    """
    count = count_lines(lines)
    ids, starts, stops = (np.empty(len(lines) // 2 + 2 * count + 1, np.int64) for _ in range(3))
    pieces = Pieces(ids, starts, stops, line_starts := np.empty(count + 1, np.int64))
    read_sentences(table, as_text(lines), is_prose, NOT_FOUND if settle else UNKNOWN, pieces)
    ids = ids[: line_starts[-1]]
    unsettled = np.flatnonzero(ids == NOT_FOUND) if settle else ids[:0]
    if renumber is not None:
        ids = renumber[ids]
    if settle is None or not len(unsettled):
        return ids, line_starts
    spans = map(slice, starts[unsettled].tolist(), stops[unsettled].tolist())
    ids, places = _splice(ids, unsettled, list(map(settle, map(lines.__getitem__, spans))))
    return ids, places[line_starts]


def _splice(ids: Array, places: Array, replacements: list[Sequence[int]]) -> tuple[Array, Array]:
    """`ids` with a list in place of each of `places`; and where each old place now is."""
    lengths = np.ones(len(ids), np.int64)
    lengths[places] = np.fromiter(map(len, replacements), np.int64, len(places))
    ids[places] = NOT_FOUND
    ids = np.repeat(ids, lengths)
    ids[ids == NOT_FOUND] = np.fromiter(chain.from_iterable(replacements), np.int64)
    return ids, np.append(0, np.cumsum(lengths))
