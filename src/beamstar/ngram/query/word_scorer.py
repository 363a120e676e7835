"""Scoring one word at a time inside a kernel: `score_word(context, word) -> log_prob, context`.

A context is a row of `order` numbers. Entry `n` is the trie node of the history's last `n` words.
It is `NO_NODE` where the model lacks that n-gram, or where it can affect no later score because it
has neither children nor a backoff. For a trigram model after "... of the":

    [2, node("the"), node("of the")]

Entry 0 is the history's length, up to `order - 1`. Only stupid backoff depends on it, so in other
models it never changes. Contexts are thus minimal: two histories with equal rows score every
continuation equally, and a search may merge them.
"""

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.ngram.arrays import Ints
from beamstar.ngram.trie import START, Trie, children, first_at_least

NO_NODE = -1


def empty_context(trie: Trie) -> Ints:
    """The context of no history at all."""
    order = len(trie.level_start) - 1
    context = np.full(order, NO_NODE, np.int64)
    context[0] = 0 if trie.log_factor else order - 1
    return context


def start_context(trie: Trie) -> Ints:
    """The context at the start of a sentence."""
    context = empty_context(trie)
    step(trie, context, START, context)
    return context


@lean_kernel
def step(trie: Trie, before: Ints, word: int, after: Ints) -> float:
    """`score_word`, for Python."""
    return score_word(trie, before, word, after)


@lean
def find_child(trie: Trie, node: int, word: int) -> int:
    """The node of an n-gram with one more word, or `NO_NODE`."""
    if node == NO_NODE:
        return NO_NODE
    start, stop = children(trie, node)
    place = first_at_least(trie.word, start, min(stop, start + word + 1), word)
    return place if place < stop and trie.word[place] == word else NO_NODE


@lean
def _if_it_matters(trie: Trie, node: int) -> int:
    if node == NO_NODE or node >= len(trie.backoff):
        return NO_NODE
    has_children = trie.first_child[node] != trie.first_child[node + 1]
    return node if has_children or trie.backoff[node] != 0 else NO_NODE


@lean
def score_word(trie: Trie, before: Ints, word: int, after: Ints) -> float:
    """The score of `word` in a context. The next context goes to `after`, which may be `before`."""
    order, history = len(before), before[0]
    match, backoff = as_int(NO_NODE), 0.0
    for length in range(order - 1, 0, -1):
        node = before[length]
        child = find_child(trie, node, word)
        if match == NO_NODE and child != NO_NODE:
            match = child
        elif match == NO_NODE and length <= history:
            backoff += float(trie.backoff[node]) if node != NO_NODE else 0.0
            backoff += trie.log_factor
        if length + 1 < order:
            after[length + 1] = _if_it_matters(trie, child)
    if order > 1:
        after[1] = _if_it_matters(trie, word)
    after[0] = min(history + 1, order - 1)
    return float(trie.log_prob[word if match == NO_NODE else match]) + backoff
