"""The flat arrays that hold an n-gram model, and the lookups that kernels share."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import inline

UNKNOWN, START, END = 0, 1, 2
"""The ids of `<unk>`, `<s>` and `</s>` in every model."""


class Trie(NamedTuple):
    """A forward trie: a node is an n-gram, and a child adds the word after it.

    Nodes are numbered level by level, and siblings are adjacent, sorted by word. A unigram's
    node is its word id. Every prefix of an n-gram is a node; its suffixes need not be.
    The bigram model of "a b" and "a":

        node          0      1     2     3    4  |   5       6       7      8
        n-gram      <unk>   <s>  </s>    a    b  | <s> a  a </s>    a b   b </s>
        word          0      1     2     3    4  |   3       2       4      2
        first_child   5      5     6     6    8     9

    With a history of L words (`<s>` counts; at most order - 1), of which the longest n-gram
    matches the last m, a word scores

        log_prob[n-gram] + the backoffs of the history's longer suffixes + (L - m) * log_factor.

    Stupid backoff has zero backoffs, and every other model a zero `log_factor`. The arrays are
    read-only, whether mapped or not, so that each kernel is compiled once.
    """

    word: NDArray[np.uint32]  # [nodes] the last word
    log_prob: NDArray[np.float32]  # [nodes]
    backoff: NDArray[np.float32]  # [nodes below the top level]
    first_child: NDArray[np.uint32]  # [nodes below the top level + 1]
    level_start: NDArray[np.int64]  # [order + 1]
    log_factor: float


@inline
def children(trie: Trie, node: int) -> tuple[int, int]:
    """The range of a node's children. It lies within the arrays even if the file is damaged."""
    if node >= len(trie.backoff):
        return 0, 0
    stop = min(np.int64(trie.first_child[node + 1]), len(trie.word))
    return min(np.int64(trie.first_child[node]), stop), stop  # type: ignore[return-value]


@inline
def first_at_least(words: NDArray[np.uint32], start: int, stop: int, word: int) -> int:
    """The first place in the sorted `words[start:stop]` that holds `word` or more, else `stop`."""
    while start < stop:
        middle = (start + stop) >> 1
        if words[middle] < word:
            start = middle + 1
        else:
            stop = middle
    return start
