"""Kernels that score word ids."""

import numpy as np

from beamstar.jit import inline, kernel
from beamstar.ngram.columns import Array
from beamstar.ngram.trie import Trie, children, first_at_least


@inline
def child(trie: Trie, node: int, word: int) -> int:
    """The node that adds `word` to `node`, or -1."""
    start, stop = children(trie, node)
    place = first_at_least(trie.word, start, stop, word)
    return place if place < stop and trie.word[place] == word else -1


@kernel
def score_words(trie: Trie, ids: Array, starts: Array, scores: Array, matched: Array) -> None:
    """Fill in each word's score, and the length of the n-gram that gave it.

    Sentence `i` is `ids[starts[i]:starts[i + 1]]`. Its first word is history only, and scores 0.
    """
    order = len(trie.level_start) - 1
    nodes = np.empty(order, np.int64)
    for sentence in range(len(starts) - 1):
        first = starts[sentence]
        nodes[0] = ids[first]
        scores[first], matched[first] = 0.0, 0
        for place in range(first + 1, starts[sentence + 1]):
            word, score, length = ids[place], 0.0, 0
            for history in range(min(place - first, order - 1), 0, -1):
                context = nodes[history - 1]
                nodes[history] = child(trie, context, word) if context >= 0 else -1
                if length == 0 and nodes[history] >= 0:
                    score, length = score + trie.log_prob[nodes[history]], history + 1
                elif length == 0:
                    score += trie.log_factor
                    if 0 <= context < len(trie.backoff):
                        score += trie.backoff[context]
            nodes[0] = word
            scores[place] = score if length else score + trie.log_prob[word]
            matched[place] = max(length, 1)
