"""What each adjacent pair of a text is expected to score, so that prefixes can be compared fairly.

A prefix that has used up "of the" scores better than one that has placed "zebra", but has the hard
word still to come. So each pair is ranked by its score less one term for leaving its first word and
one for entering its second. Those terms are the duals of the assignment problem in which each word
chooses its successor by bigram score, found by Sinkhorn's scaling.
"""

from typing import NamedTuple

import numpy as np

from beamstar.ngram.model import NgramModel
from beamstar.ngram.trie import END, START
from beamstar.recovery.evidence.pair_scores import pair_scores
from beamstar.recovery.graph.automaton import NONE, Float64s, Integers

# Tuned for BLEU on paragraphs of web text.
_TEMPERATURE, _ROUNDS = 0.5, 40
_SKIPPED = 2.0  # Unscored punctuation is free anywhere, so this makes the search place it late.
_FEWEST_ENTRIES = 8  # Fewer are searched in full anyway.
_MOST_WORDS = 1_000  # The table of pairs grows with the square.


class AssignmentDuals(NamedTuple):
    leaving: Float64s  # [entries + 1] the last for the start of the text
    entering: Float64s  # [entries]
    pairs: Float64s  # [pairs] of a known pair, in place of those two


def assignment_duals(
    lm: NgramModel,
    entry: Integers,
    word: Integers,
    counts: Integers,
    pair_ends: Integers,
    pair_counts: Integers,
    has_gaps: bool,
) -> AssignmentDuals:
    """Each of the sorted `entry` may be spelled by its `word`.

    Where unknown words may stand between any two, only each word's unigram score is of use.
    """
    firsts, size = np.searchsorted(entry, np.arange(len(counts))), len(counts)
    unigram = np.where(word == NONE, _SKIPPED, lm.trie.log_prob[word].astype(np.float64))
    alone = np.maximum.reduceat(unigram, firsts)
    if has_gaps or size < _FEWEST_ENTRIES or len(word) > _MOST_WORDS:
        return AssignmentDuals(np.zeros(size + 1), alone, alone[pair_ends[:, 1]])
    bigram = _bigram_scores(lm, word, np.append(firsts, len(word)))
    known = bigram[pair_ends[:, 0], pair_ends[:, 1]]
    supply, demand = (
        np.append(counts - np.bincount(ends, pair_counts, size), 1) for ends in pair_ends.T
    )
    base = np.append(np.minimum(alone, 0), 0)
    affinity = np.exp((bigram - base).clip(-20, 20) / _TEMPERATURE)
    affinity[np.diag_indices(size + 1)] *= np.append(np.maximum(1 - 1 / counts, 1e-9), 1e-9)
    rows = np.ones(size + 1)
    for _ in range(_ROUNDS):  # Not `@`, whose sums depend on the number of threads.
        columns = 1 / np.einsum("ij,i->j", affinity, supply * rows)
        rows = 1 / np.einsum("ij,j->i", affinity, demand * columns)
    entering = (base - _TEMPERATURE * np.log(columns))[:-1] + np.maximum(alone, 0)
    return AssignmentDuals(-_TEMPERATURE * np.log(rows), entering, known)


def _bigram_scores(lm: NgramModel, word: Integers, firsts: Integers) -> Float64s:
    """[entries + 1, entries + 1] the best over each entry's words. The last is the text's edge."""
    left, right = (np.append(word, marker) for marker in (START, END))
    ids = np.repeat(left.clip(0), len(right)), np.tile(right.clip(0), len(left))
    scores = pair_scores(lm, *ids)[0].reshape(len(left), len(right))
    scores[:, right == NONE] = 0.0
    return np.maximum.reduceat(np.maximum.reduceat(scores, firsts, axis=0), firsts, axis=1)
