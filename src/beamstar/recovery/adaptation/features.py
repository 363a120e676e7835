"""The features of each n-gram of a bag. Their weighted sum is the n-gram's bonus.

An n-gram of each length has its own block of features:

- the logarithm of each of its counts: by how it matched, and by how the examples were weighted;
- the share of its parts' occurrences in which they stand together.

A pair of words has two more, for what the text may have had between them and the index cannot show:
a one-letter word that the tokenizer dropped, and the end of a sentence. Each is the logarithm of
the factor by which that way raises the pair's probability under the base model.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.ngram.trie import END, START, UNKNOWN, Trie
from beamstar.recovery.adaptation.counting import (
    MATCHES,
    WEIGHTINGS,
    Counts,
    Neighbours,
    Texts,
    count_ngrams,
)
from beamstar.recovery.adaptation.slots import BagWords
from beamstar.recovery.adaptation.table import (
    BITS,
    ORDER,
    NgramTable,
    base_score,
    find,
    insert,
    last_words,
    length_of,
    without_last,
)
from beamstar.recovery.graph.automaton import NONE, Float64s, Integers

_BLOCK = MATCHES * WEIGHTINGS + 1
HIDDEN_WORD, HIDDEN_BREAK = range((ORDER - 1) * _BLOCK, (ORDER - 1) * _BLOCK + 2)
FEATURES = HIDDEN_BREAK + 1

_COUNT_UNIT = 0.1  # A count of this size has half the effect of three times as much.
_UNSEEN_OCCURRENCES = 0.2  # Added to those of the parts, so that a share of few counts for less.
_MOST_PAIRED_WORDS = 100  # The last two features take every pair, so a larger bag goes without.
_MOST_LOG_RATIO = 6.0


class NgramFeatures(NamedTuple):
    """The n-grams of a bag that may have a bonus."""

    table: NgramTable
    values: Float64s  # [entries, FEATURES]


def ngram_features(
    base: Trie, bag: BagWords, texts: Texts, near: Neighbours, hidden: Integers
) -> NgramFeatures:
    """`hidden` are the ids in `base` of the words that the tokenizer may have dropped."""
    words = len(bag.id)
    pairs = words**2 * (words <= _MOST_PAIRED_WORDS)
    counted = count_ngrams(bag, texts, near, pairs)
    values = np.zeros((counted.table.size[0] + pairs, FEATURES))
    _from_counts(counted, values)
    if pairs:
        _from_base(base, np.concatenate([bag.base_id, hidden]), words, counted.table, values)
    return NgramFeatures(counted.table, values[: counted.table.size[0]])


@lean
def _total(counts: Float64s, entry: int) -> float:
    total = 0.0
    for match in range(MATCHES if entry != NONE else 0):
        total += counts[entry, match, 0]
    return total


@lean_kernel
def _from_counts(counted: Counts, values: Float64s) -> None:
    table, counts = counted.table, counted.counts
    for entry in range(table.size[0]):
        ngram = table.ngrams[entry]
        length = length_of(ngram)
        if length == 1:
            continue
        column = (length - 2) * _BLOCK
        for match in range(MATCHES):
            for weighting in range(WEIGHTINGS):
                count = counts[entry, match, weighting]
                if count > 0:
                    values[entry, column] = np.log1p(count / _COUNT_UNIT)
                column += 1
        prefix = _total(counts, find(table, without_last(ngram)))
        suffix = _total(counts, find(table, last_words(ngram, length - 1)))
        own = _total(counts, entry)
        values[entry, column] = own / (max(own, min(prefix, suffix)) + _UNSEEN_OCCURRENCES)


@lean
def _ratio(log_ratio: float) -> float:
    return np.exp(min(log_ratio, _MOST_LOG_RATIO))


@lean_kernel
def _from_base(base: Trie, ids: Integers, words: int, table: NgramTable, values: Float64s) -> None:
    """`ids` are those of the bag's words in `base`, and then those of the hidden words."""
    for first in range(START, words):
        if first == END:
            continue
        ending = base_score(base, ids, first << BITS | END)
        for second in range(END, words):
            pair = first << BITS | second
            entry, direct, through = insert(table, pair), base_score(base, ids, pair), 0.0
            if ids[first] != UNKNOWN and ids[second] != UNKNOWN:
                for hidden in range(words, len(ids)):
                    start = first << BITS | hidden
                    score = base_score(base, ids, start)
                    through += _ratio(
                        score + base_score(base, ids, start << BITS | second) - direct
                    )
            values[entry, HIDDEN_WORD] = np.log1p(through)
            if first != START and second != END:
                opening = base_score(base, ids, as_int(START) << BITS | second)
                values[entry, HIDDEN_BREAK] = np.log1p(_ratio(ending + opening - direct))
