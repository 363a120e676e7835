"""The scores of all words after a history, in NumPy."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cache

import numpy as np

from beamstar.ngram.arrays import Floats
from beamstar.ngram.trie import Trie

_MOST_INSPECTED = 50_000  # Histories that `highest_score` looks at one by one.


class NextWord:
    """A history is at most `order - 1` word ids."""

    def __init__(self, trie: Trie) -> None:
        self._trie = trie
        self._words, self._first_child = trie.word.data, trie.first_child.data

    def fill(self, history: Sequence[int], row: Floats) -> None:
        """Write each word's score into `row`."""
        trie = self._trie
        suffixes, backoff = self._suffixes(history)
        np.add(trie.log_prob[: len(row)], backoff, out=row, dtype=np.float64)
        for node, backoff in reversed(suffixes):
            children = self._children(node)
            scores = np.add(trie.log_prob[children], backoff, dtype=np.float64)
            row.put(trie.word[children], scores, mode="clip")

    def highest_score(self) -> float:
        """An upper bound, never below 0, on any word's score after any history.

        Only a history with a positive backoff can raise a word above its best n-gram.
        """
        trie = self._trie
        best = float(trie.log_prob.max(initial=0))
        lifting = np.flatnonzero(trie.backoff > 0)
        if len(lifting) > _MOST_INSPECTED:
            levels = np.split(trie.backoff, trie.level_start[1:-2])
            return best + sum(float(level.max(initial=0)) for level in levels)

        @cache
        def best_child(node: int) -> float:
            return float(trie.log_prob[self._children(node)].max(initial=-np.inf))

        row = np.empty(trie.level_start[1])
        best_word = float(trie.log_prob[: len(row)].max())
        for node in lifting.tolist():
            history = self._ngram(node)
            suffixes, backoff = self._suffixes(history)
            if max([best_word + backoff, *(best_child(n) + o for n, o in suffixes)]) > best:
                self.fill(history, row)
                best = max(best, float(row.max()))
        return best

    def _suffixes(self, history: Sequence[int]) -> tuple[list[tuple[int, float]], float]:
        """The history's suffixes that are nodes, longest first, each with the sum of the backoffs
        on the way down to it; and that sum for the empty history."""
        suffixes, backoff = [], 0.0
        for start in range(len(history)):
            node = self._find(history[start:])
            if 0 <= node < len(self._trie.backoff):
                suffixes.append((node, backoff))
                backoff += float(self._trie.backoff[node])
            backoff += self._trie.log_factor
        return suffixes, backoff

    def _children(self, node: int) -> slice:
        if node >= len(self._trie.backoff):
            return slice(0, 0)
        stop = min(self._first_child[node + 1], len(self._words))
        return slice(min(self._first_child[node], stop), stop)

    def _find(self, ngram: Sequence[int]) -> int:
        node = ngram[0]
        for word in ngram[1:]:
            children = self._children(node)
            node = bisect_left(self._words, word, children.start, children.stop)
            if node == children.stop or self._words[node] != word:
                return -1
        return node

    def _ngram(self, node: int) -> list[int]:
        words = []
        for _ in self._trie.level_start[2:]:
            if node >= self._trie.level_start[1]:
                words.append(self._words[node])
                node = max(0, bisect_right(self._first_child, node) - 1)
        return [node, *reversed(words)]
