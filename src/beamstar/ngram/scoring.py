"""The kernel that scores word ids.

A lookup waits on memory, so the kernel takes a stretch of text through the trie a level at a time,
and steps all of that level's binary searches together: their waits then overlap.
"""

from typing import Any, NamedTuple

import numpy as np

from beamstar.jit import lean, lean_kernel
from beamstar.ngram.columns import Array
from beamstar.ngram.intrinsics import WIDTH, place_among, prefetch
from beamstar.ngram.trie import UNKNOWN, Trie, children

_STRETCH = 200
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
    """Scratch space for a stretch, in which each word has a lane."""

    nodes: Array  # [order, 1 + lanes] the n-gram of each length that ends here, or -1
    history: Array  # [lanes] the number of words before this one that count
    match: Array  # [lanes] the longest n-gram found
    lane: Array  # [searches] whose search it is
    word: Array  # [searches] what it looks for
    low: Array  # [searches] it has narrowed to `size` nodes from `low` on
    size: Array
    waiting: Array  # A list of searches.


def score_ids(trie: Trie, ids: Array, starts: Array) -> Scores:
    """Score sentences whose ids, all in the vocabulary, stand end to end with their markers."""
    scores = Scores(ids, starts, np.zeros(len(ids)), np.ones(len(ids), np.uint8))
    nodes = np.full((len(trie.level_start) - 1, 1 + _STRETCH), -1)
    _score(trie, scores, _Lanes(nodes, *np.empty((7, _STRETCH), np.int64)))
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
            count = _open_searches(trie, lanes, width, level)
            _narrow(trie, lanes, count)
            _close_searches(trie, scores, lanes, first, count, level)
        for lane in range(width):
            prefetch(trie.log_prob, lanes.match[lane])
        for lane in range(width):
            place, history = _u(first + lane), lanes.history[lane]
            score = scores.log_probs[place] + trie.log_prob[_u(lanes.match[lane])]
            scores.log_probs[place] = score + (history + 1 - scores.orders[place]) * trie.log_factor
        for level in range(order):
            lanes.nodes[level, 0] = lanes.nodes[level, width]
    for start in scores.starts[:-1]:
        scores.log_probs[start] = 0.0


@lean
def _open_searches(trie: Trie, lanes: _Lanes, width: int, level: int) -> int:
    """Start a search wherever the last `level` words are a node. Returns how many."""
    count = 0
    for lane in range(width):
        lanes.lane[_u(count)] = lane
        is_inner = _u(lanes.nodes[level - 1, lane]) < _u(len(trie.backoff))
        count += is_inner & (lanes.history[lane] >= level)
    for lane in range(width):
        lanes.nodes[level, lane + 1] = -1
    for search in range(count):
        lane = _u(lanes.lane[search])
        context, word = _u(lanes.nodes[level - 1, lane]), lanes.nodes[0, lane + _u(1)]
        start, stop = children(trie, context)
        size = min(stop - start, word + 1)  # Siblings are sorted, so `w` is among the first w + 1.
        lanes.word[search], lanes.low[search], lanes.size[search] = word, start, size
        prefetch(trie.word, start + (size >> 1))
    return count


@lean
def _narrow(trie: Trie, lanes: _Lanes, count: int) -> None:
    """Halve each search until one comparison of vectors can end it."""
    waiting = 0
    for search in range(count):
        lanes.waiting[_u(waiting)] = search
        waiting += lanes.size[search] > WIDTH
    while waiting:
        count, waiting = waiting, 0
        for index in range(count):
            search = _u(lanes.waiting[index])
            low, size = lanes.low[search], lanes.size[search]
            half = size >> 1
            # All ones or all zeros, in a form that LLVM does not turn into a branch.
            is_above = (np.int64(trie.word[_u(low + half)]) - lanes.word[search] - 1) >> 32
            low, size = low + (half & is_above), size - half
            lanes.low[search], lanes.size[search] = low, size
            prefetch(trie.word, low + (size >> 1))
            lanes.waiting[_u(waiting)] = search
            waiting += size > WIDTH


@lean
def _close_searches(
    trie: Trie, scores: Scores, lanes: _Lanes, first: int, count: int, level: int
) -> None:
    for search in range(count):
        low, size, word = lanes.low[search], lanes.size[search], lanes.word[search]
        lanes.size[search] = place_among(trie.word, low, size, word)
    found, failed = 0, count  # The two lists grow from the two ends.
    for search in range(count):
        lanes.waiting[_u(found)] = lanes.waiting[_u(failed - 1)] = search
        is_found = lanes.size[search] < WIDTH
        found, failed = found + is_found, failed - (not is_found)
    for index in range(found):
        search = _u(lanes.waiting[index])
        lane, node = _u(lanes.lane[search]), lanes.low[search] + lanes.size[search]
        lanes.nodes[level, lane + _u(1)] = lanes.match[lane] = node
        scores.log_probs[_u(first) + lane], scores.orders[_u(first) + lane] = 0.0, level + 1
        prefetch(trie.first_child, min(node, len(trie.backoff)))
    if trie.log_factor == 0:  # Until a longer match clears it, the score holds the backoffs owed.
        for index in range(found, count):
            lane = _u(lanes.lane[_u(lanes.waiting[index])])
            scores.log_probs[_u(first) + lane] += trie.backoff[_u(lanes.nodes[level - 1, lane])]
