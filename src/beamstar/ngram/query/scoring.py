"""The kernel that scores word ids.

A lookup waits on memory, so the kernel takes a chunk of text through the trie a level at a time,
and steps all of that level's searches together: their waits then overlap. For "<s> a b c" and
a trigram model that lacks "b c":

    bigrams    look for a under <s>, b under a, c under b    "b c" fails: c is charged backoff(b)
    trigrams   look for b under "<s> a", c under "a b"       only found bigrams are extended

A word keeps its longest n-gram, and the backoffs of the longer histories that failed to extend.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.intrinsics import WIDTH, place_among, prefetch
from beamstar._support.jit import lean, lean_kernel
from beamstar.ngram.arrays import Ints
from beamstar.ngram.arrays import unsigned as _u
from beamstar.ngram.query.scores import ScoredBatch
from beamstar.ngram.trie import Trie, children

_CHUNK = 400  # Searches that step together. Their six arrays fit in the first-level cache.


class _ChildSearches(NamedTuple):
    """The n-grams that start in a chunk and are still being extended. Arrays are [searches]."""

    node: Ints  # The n-gram so far.
    place: Ints  # The next word's index in the text.
    word: Ints
    low: Ints  # The search has narrowed to `size` nodes from `low` on.
    size: Ints
    waiting: Ints  # A list of searches.


def score_ids(trie: Trie, ids: Ints, starts: Ints) -> ScoredBatch:
    """Score sentences whose ids, all in the vocabulary, stand end to end with their markers."""
    scores = ScoredBatch(ids, starts, np.zeros(len(ids)), np.ones(len(ids), np.uint8))
    _score(trie, scores, ids.copy(), _ChildSearches(*np.empty((6, _CHUNK), np.int64)))
    return scores


@lean_kernel
def _score(trie: Trie, scores: ScoredBatch, matches: Ints, searches: _ChildSearches) -> None:
    """`matches` follows the longest n-gram that ends at each word, and `log_probs` the backoffs
    charged since. With the last chunk first, each word meets its n-grams from the shortest up.
    """
    order, last = len(trie.level_start) - 1, len(matches) - 1
    for start in scores.starts[:-1]:
        scores.orders[start] = 0
    for stop in range(last, 0, -_CHUNK):
        count = min(stop, _CHUNK)
        for search in range(count):
            searches.node[search] = scores.ids[_u(stop - count + search)]
            searches.place[search] = stop - count + search + 1
            prefetch(trie.first_child, searches.node[search])
        for length in range(2, order + 1):
            _start_searches(trie, scores, searches, count)
            _narrow_searches(trie, searches, count)
            count = _finish_searches(trie, scores, matches, searches, count, length)
    for sentence in range(len(scores.starts) - 1):
        start = scores.starts[sentence]
        scores.log_probs[start] = 0.0
        for place in range(start + 1, scores.starts[sentence + 1]):
            prefetch(trie.log_prob, matches[_u(min(place + 32, last))])
            unmatched = min(place - start + 1, order) - scores.orders[_u(place)]
            score = trie.log_prob[_u(matches[_u(place)])] + unmatched * trie.log_factor
            scores.log_probs[_u(place)] += score


@lean
def _prefetch_step(trie: Trie, low: int, size: int) -> None:
    """Prefetch the words that a search reads next: its quartiles, or all if they are few."""
    is_wide = size > WIDTH
    step = size >> 1 + is_wide
    for probe in range(3):
        prefetch(trie.word, low + (probe + is_wide) * step)


@lean
def _start_searches(trie: Trie, scores: ScoredBatch, searches: _ChildSearches, count: int) -> None:
    for search in range(count):
        place = _u(searches.place[search])
        start, stop = children(trie, _u(searches.node[search]))
        word, is_same_sentence = scores.ids[place], scores.orders[place] > 0
        # Siblings are sorted, so word `w` is among the first `w + 1`.
        size = min(stop - start, (word + 1) * is_same_sentence)
        searches.word[search], searches.low[search], searches.size[search] = word, start, size
        _prefetch_step(trie, start, size)


@lean
def _narrow_searches(trie: Trie, searches: _ChildSearches, count: int) -> None:
    """Quarter each search until one comparison of vectors can end it."""
    waiting = 0
    for search in range(count):
        searches.waiting[_u(waiting)] = search
        waiting += searches.size[search] > WIDTH
    while waiting:
        count, waiting = waiting, 0
        for index in range(count):
            search = _u(searches.waiting[index])
            low, size, word = searches.low[search], searches.size[search], searches.word[search]
            quarter, passed = size >> 2, 0
            for step in range(1, 4):  # A sum of signs, for LLVM would turn a choice into a branch.
                passed -= (trie.word[_u(low + step * quarter)] - word - 1) >> 32
            low, size = low + passed * quarter, size - 3 * quarter
            searches.low[search], searches.size[search] = low, size
            _prefetch_step(trie, low, size)
            searches.waiting[_u(waiting)] = search
            waiting += size > WIDTH


@lean
def _finish_searches(
    trie: Trie,
    scores: ScoredBatch,
    matches: Ints,
    searches: _ChildSearches,
    count: int,
    length: int,
) -> int:
    """Record what each search found, keep those that can go on, and return how many they are."""
    for search in range(count):
        low, size, word = searches.low[search], searches.size[search], searches.word[search]
        searches.size[search] = place_among(trie.word, low, size, word)
    found, failed = 0, count  # The two lists grow from the two ends.
    for search in range(count):
        searches.waiting[_u(found)] = searches.waiting[_u(failed - 1)] = search
        is_found = searches.size[search] < WIDTH
        found, failed = found + is_found, failed - (not is_found)
        prefetch(trie.backoff, searches.node[search] * (not is_found and trie.log_factor == 0))
    if trie.log_factor == 0:
        for index in range(found, count):
            search = _u(searches.waiting[index])
            if searches.node[search] < len(trie.backoff):
                backoff = trie.backoff[_u(searches.node[search])]
                scores.log_probs[_u(searches.place[search])] += backoff
    count = 0
    for index in range(found):
        search = _u(searches.waiting[index])
        place, node = searches.place[search], searches.low[search] + searches.size[search]
        matches[_u(place)], scores.orders[_u(place)], scores.log_probs[_u(place)] = node, length, 0
        searches.node[_u(count)], searches.place[_u(count)] = node, place + 1
        count += place + 1 < len(matches)
        prefetch(trie.first_child, min(node, len(trie.backoff)))
    return count
