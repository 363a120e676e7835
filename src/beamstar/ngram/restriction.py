"""Cutting a model down to some of its words."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from beamstar.ngram.formats.store import Contents
from beamstar.ngram.formats.trie_builder import SortedLevel, build_trie
from beamstar.ngram.text import MARKERS
from beamstar.ngram.vocabulary import Vocabulary, build_table


def restrict(contents: Contents, ids: Iterable[int]) -> Contents:
    """Keep the n-grams that are made of these words and the markers, with their scores."""
    traits, table, trie = contents
    starts = trie.level_start.tolist()
    is_kept = np.zeros(starts[1], np.bool_)
    is_kept[[*range(len(MARKERS)), *ids]] = True
    new_ids = (np.cumsum(is_kept) - 1).astype(np.uint32)
    nodes = [np.flatnonzero(is_kept)]
    levels = [SortedLevel.of(np.zeros_like(nodes[0]), new_ids[nodes[0]])]
    for start, stop in pairwise(starts[1:]):
        below = nodes[-1]
        candidates = start + np.flatnonzero(is_kept.take(trie.word[start:stop], mode="clip"))
        parents = np.searchsorted(trie.first_child, candidates.astype(np.uint32), "right") - 1
        follows = np.isin(parents, below)
        nodes.append(candidates[follows])
        words = new_ids.take(trie.word[nodes[-1]], mode="clip")
        levels.append(SortedLevel.of(np.searchsorted(below, parents[follows]), words))
    spelling = Vocabulary(table).spelling
    log_probs = [trie.log_prob[level] for level in nodes]
    backoffs = [trie.backoff[level] for level in nodes[:-1]]
    return Contents(
        traits,
        build_table([bytes(spelling(word)) for word in nodes[0].tolist()]),
        build_trie(levels, log_probs, backoffs, trie.log_factor),
    )
