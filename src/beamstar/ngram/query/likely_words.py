"""The best next words of many histories, without scoring the whole vocabulary for each.

After a history, a word scores by the longest n-gram that ends in it. So the candidates are the
children of the history's suffixes, which are few, and then the unigrams in order of falling score,
of which only the first can matter. The threshold for a candidate rises as rows are read.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.ngram.arrays import Floats, Ints, unsigned
from beamstar.ngram.query.word_scorer import NO_NODE, empty_context, find_child, score_word
from beamstar.ngram.trie import START, Trie, children
from beamstar.search.table import Candidates, Table, Tokens

_BLOCK = 32
_LOWEST = -1e37  # Below any real score, and within float32.
_MOST_BANS = 8  # Banned words in one row. With more, the whole table is computed.


class _Rows(NamedTuple):
    contexts: Ints  # [rows, order]
    banned: Ints  # [rows, _MOST_BANS], padded with `<unk>`, which is never written anyway
    totals: Floats


class _Found(NamedTuple):
    keys: Floats  # The row's total plus the word's score.
    log_probs: Floats
    cells: Ints  # row * vocabulary + word


class LikelyWords(Table):
    """A `Table` that fills in its rows only if a constraint needs more than `top`, `pick` or `ban`.

    Args:
        by_score: The word ids in order of falling unigram score.
        dense: Computes every score.
    """

    def __init__(
        self,
        trie: Trie,
        by_score: Ints,
        histories: Sequence[tuple[int, ...]],
        ceiling: float,
        dense: Callable[[], Floats],
    ) -> None:
        super().__init__(histories, ceiling=ceiling)
        del self.values  # From here on it is the cached property.
        self._trie, self._by_score, self._dense = trie, by_score, dense
        self._banned = np.zeros((len(histories), _MOST_BANS), np.int64)
        self._ban_counts = [0] * len(histories)
        self._contexts = np.tile(empty_context(trie), (len(histories), 1))
        length = self._contexts.shape[1] - 1
        padded = [(NO_NODE,) * (length - len(history)) + history for history in histories]
        words = np.array(padded, np.int64).reshape(len(histories), length)
        _read_histories(trie, words, self._contexts)

    @cached_property
    def values(self) -> Floats:
        values = self._dense()
        np.put_along_axis(values, self._banned, -np.inf, axis=1)
        return values

    @property
    def _is_dense(self) -> bool:
        return "values" in vars(self)

    @property
    def width(self) -> int:
        return len(self._by_score)

    def ban(self, row: int, tokens: Tokens) -> None:
        start, stop = self._ban_counts[row], self._ban_counts[row] + len(tokens)
        if self._is_dense or stop > _MOST_BANS:
            super().ban(row, tokens)
        elif start < stop:
            self._banned[row, start:stop], self._ban_counts[row] = self._index(tokens), stop

    def top(self, first: int, totals: NDArray[np.float64], count: int) -> Candidates:
        if self._is_dense:
            return super().top(first, totals, count)
        return self._top(first, totals, count, _LOWEST)

    def top_above(
        self, first: int, totals: NDArray[np.float64], count: int, floor: float
    ) -> Candidates:
        if self._is_dense:
            return super().top_above(first, totals, count, floor)
        return self._top(first, totals, count, float(np.nextafter(floor, np.inf)))

    def _top(
        self, first: int, totals: NDArray[np.float64], count: int, threshold: float
    ) -> Candidates:
        count, chosen = min(count, len(totals) * self.width), slice(first, first + len(totals))
        rows = _Rows(self._contexts[chosen], self._banned[chosen], totals)
        capacity = 2 * count + self.width  # One more row always fits.
        found = _Found(np.empty(capacity), np.empty(capacity), np.empty(capacity, np.int64))
        row, size = 0, 0
        while row < len(totals):
            row, size = _collect(
                self._trie, self._by_score, rows, row, threshold, count, found, size
            )
            if size > count:
                threshold = float(np.partition(found.keys[:size], -count)[-count])
                size = _keep(found, size, threshold, count)
        best = np.lexsort((found.cells[:size], -found.keys[:size]))
        row_of, words = np.divmod(found.cells[best], self.width)
        return Candidates(row_of, words, np.minimum(found.log_probs[best], self.ceiling))

    def _read(self, row: int, index: Ints) -> NDArray[np.float64]:
        if self._is_dense or index.dtype == np.bool_:
            return super()._read(row, index)
        scores, context = np.empty(len(index)), self._contexts[row]
        _score_words(self._trie, context, self._banned[row], index.copy(), context.copy(), scores)
        return scores


def _keep(found: _Found, size: int, threshold: float, count: int) -> int:
    """Keep the best `count`, whose last has the key `threshold`. Ties go to the lower cell."""
    keys = found.keys[:size]
    above, tied = np.flatnonzero(keys > threshold), np.flatnonzero(keys == threshold)
    kept = np.append(above, tied[np.argsort(found.cells[tied])[: count - len(above)]])
    for column in found:
        column[:count] = column[kept]
    return count


@lean_kernel
def _read_histories(trie: Trie, histories: Ints, contexts: Ints) -> None:
    for row in range(len(histories)):
        for word in histories[row]:
            if word != NO_NODE:
                score_word(trie, contexts[row], word, contexts[row])


@lean_kernel
def _score_words(
    trie: Trie, context: Ints, banned: Ints, words: Ints, scratch: Ints, scores: Floats
) -> None:
    for place in range(len(words)):
        score = score_word(trie, context, words[place], scratch)
        scores[place] = -np.inf if _is_banned(banned, words[place]) else score


@lean
def _is_banned(banned: Ints, word: int) -> bool:
    found = word <= START
    for other in banned:
        found |= other == word
    return found


@lean
def _counts_here(trie: Trie, rows: _Rows, row: int, length: int, word: int) -> bool:
    """Whether a word is allowed, and has no n-gram with more than `length` words of history."""
    for longer in range(length + 1, rows.contexts.shape[1]):
        if find_child(trie, rows.contexts[row, longer], word) != NO_NODE:
            return False
    return word < trie.level_start[1] and not _is_banned(rows.banned[row], word)


@lean_kernel
def _collect(
    trie: Trie,
    by_score: Ints,
    rows: _Rows,
    row: int,
    threshold: float,
    count: int,
    found: _Found,
    size: int,
) -> tuple[int, int]:
    """Add the candidates that reach `threshold`, from `row` on, until there are twice `count`.

    Returns the next row and the new size.
    """
    while row < len(rows.totals) and size < 2 * count:
        total, backoff = rows.totals[row], 0.0
        for length in range(rows.contexts[row, 0], 0, -1):
            node = rows.contexts[row, length]
            if node != NO_NODE:
                start, stop = children(trie, node)
                least = np.float32(threshold - total - backoff - 1e-3 * (1 + abs(threshold)))
                for block in range(start, stop, _BLOCK):
                    if block + _BLOCK > stop or _any_reaches(trie.log_prob, block, least):
                        for ngram in range(block, min(block + _BLOCK, stop)):
                            size = _offer(
                                trie, rows, row, length, ngram, backoff, threshold, found, size
                            )
                backoff += float(trie.backoff[node])
            backoff += trie.log_factor
        enough = size + count
        for word in by_score:
            if size == enough or total + (float(trie.log_prob[word]) + backoff) < threshold:
                break
            size = _offer(trie, rows, row, as_int(0), word, backoff, threshold, found, size)
        row += 1
    return row, size


@lean
def _any_reaches(log_probs: Floats, start: int, least: np.float32) -> bool:
    found = False
    for offset in range(_BLOCK):  # No early exit, so that it vectorises.
        found |= log_probs[unsigned(start + offset)] >= least
    return found


@lean
def _offer(
    trie: Trie,
    rows: _Rows,
    row: int,
    length: int,
    ngram: int,
    backoff: float,
    threshold: float,
    found: _Found,
    size: int,
) -> int:
    """Add an n-gram's last word if it is a candidate, and return the new size."""
    log_prob, word = float(trie.log_prob[ngram]) + backoff, as_int(trie.word[ngram])
    key = rows.totals[row] + log_prob
    if (
        not key >= threshold
        or size == len(found.keys)
        or not _counts_here(trie, rows, row, length, word)
    ):
        return size
    found.keys[size], found.log_probs[size] = key, log_prob
    found.cells[size] = row * trie.level_start[1] + word
    return size + 1
