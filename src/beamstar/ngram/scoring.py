"""The kernel that scores word ids.

A lookup waits on memory, so the kernel takes a stretch of text through the trie a level at a time,
and steps all of that level's binary searches together: their waits then overlap.
"""

from typing import Any, NamedTuple

import numpy as np

from beamstar.jit import lean, lean_kernel
from beamstar.ngram.columns import Array
from beamstar.ngram.scanning import prefetch
from beamstar.ngram.trie import UNKNOWN, Trie, children

_STRETCH = 256
_u: Any = np.uint64


class Scores(NamedTuple):
    """Sentences end to end, each between its markers. A `<s>` is history only, and scores 0."""

    ids: Array
    starts: Array  # [sentences + 1]
    log_probs: Array
    orders: Array  # The length of the n-gram that gave each score.

    def totals(self) -> Array:
        """Each sentence's score."""
        return np.add.reduceat(self.log_probs, self.starts[:-1])

    def tokens(self) -> Array:
        """How many words each sentence has, with its `</s>`."""
        return np.diff(self.starts) - 1

    def unknown(self) -> Array:
        """How many of each sentence's words are unknown."""
        return np.add.reduceat(self.ids == UNKNOWN, self.starts[:-1], dtype=np.int64)


class _Lanes(NamedTuple):
    """Scratch space, an entry for each word of a stretch."""

    nodes: Array  # [order, 1 + stretch] the n-gram of each length that ends here, or -1
    history: Array  # The number of words before this one that count.
    match: Array  # The longest n-gram found.
    low: Array  # A search has narrowed to `size` nodes from `low` on.
    size: Array
    searching: Array  # The lanes that have children to look through,
    waiting: Array  # and those of them with over one left.


def score_ids(trie: Trie, ids: Array, starts: Array) -> Scores:
    """Score sentences whose ids, all in the vocabulary, stand end to end with their markers."""
    scores = Scores(ids, starts, np.zeros(len(ids)), np.ones(len(ids), np.uint8))
    nodes = np.full((len(trie.level_start) - 1, 1 + _STRETCH), -1)
    _score(trie, scores, _Lanes(nodes, *np.empty((6, _STRETCH), np.int64)))
    return scores


@lean_kernel
def _score(trie: Trie, scores: Scores, lanes: _Lanes) -> None:
    order, sentence = len(lanes.nodes), 0
    for first in range(0, len(scores.ids), _STRETCH):
        width = min(_STRETCH, len(scores.ids) - first)
        for lane in range(width):
            word = scores.ids[_u(first + lane)]
            sentence += first + lane == scores.starts[_u(sentence + 1)]
            lanes.history[lane] = min(first + lane - scores.starts[_u(sentence)], order - 1)
            lanes.nodes[0, lane + 1] = lanes.match[lane] = word
            prefetch(trie.first_child, word)
        for level in range(1, order):
            count = _open_searches(trie, scores, lanes, first, width, level)
            _narrow(trie, lanes, count)
            _close_searches(trie, scores, lanes, first, count, level)
        for lane in range(width):
            place, history = _u(first + lane), lanes.history[lane]
            score = scores.log_probs[place] + trie.log_prob[_u(lanes.match[lane])]
            scores.log_probs[place] = score + (history + 1 - scores.orders[place]) * trie.log_factor
        for level in range(order):
            lanes.nodes[level, 0] = lanes.nodes[level, width]
    for start in scores.starts[:-1]:
        scores.log_probs[start] = 0.0


@lean
def _open_searches(
    trie: Trie, scores: Scores, lanes: _Lanes, first: int, width: int, level: int
) -> int:
    """Start a search wherever the last `level` words are a node with children."""
    contexts, count = 0, 0
    for lane in range(width):
        lanes.nodes[level, lane + 1] = -1
        lanes.waiting[_u(contexts)] = lane
        is_inner = _u(lanes.nodes[level - 1, lane]) < _u(len(trie.backoff))
        contexts += is_inner & (lanes.history[lane] >= level)
    for index in range(contexts):
        lane = _u(lanes.waiting[index])
        context = lanes.nodes[level - 1, lane]
        if trie.log_factor == 0:  # Until a match clears it, the score holds the backoffs owed.
            scores.log_probs[_u(first) + lane] += trie.backoff[_u(context)]
        start, stop = children(trie, context)
        # Siblings are distinct and sorted, so word `w` is among the first `w + 1`.
        size = min(stop - start, lanes.nodes[0, lane + _u(1)] + 1)
        lanes.low[lane], lanes.size[lane] = start, size
        prefetch(trie.word, start + (size >> 1))
        lanes.searching[_u(count)] = lane
        count += size > 0
    return count


@lean
def _narrow(trie: Trie, lanes: _Lanes, count: int) -> None:
    """Halve each search until one node is left, without a branch that could be mispredicted."""
    for index in range(count):
        lanes.waiting[index] = lanes.searching[index]
    while count:
        left = 0
        for index in range(count):
            lane = _u(lanes.waiting[index])
            low, size = lanes.low[lane], lanes.size[lane]
            half = size >> 1
            low += (
                half
                & (np.int64(trie.word[_u(low + half)]) - lanes.nodes[0, lane + _u(1)] - 1) >> 63
            )
            size -= half
            lanes.low[lane], lanes.size[lane] = low, size
            prefetch(trie.word, low + (size >> 1))
            lanes.waiting[_u(left)] = lane
            left += size > 1
        count = left


@lean
def _close_searches(
    trie: Trie, scores: Scores, lanes: _Lanes, first: int, count: int, level: int
) -> None:
    found = 0
    for index in range(count):
        lane = _u(lanes.searching[index])
        lanes.waiting[_u(found)] = lane
        found += trie.word[_u(lanes.low[lane])] == lanes.nodes[0, lane + _u(1)]
    for index in range(found):
        lane = _u(lanes.waiting[index])
        lanes.nodes[level, lane + _u(1)] = lanes.match[lane] = node = lanes.low[lane]
        scores.log_probs[_u(first) + lane], scores.orders[_u(first) + lane] = 0.0, level + 1
        prefetch(trie.first_child, node)
        prefetch(trie.backoff, node)
        prefetch(trie.log_prob, node)
