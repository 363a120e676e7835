"""Building a trie from lists of n-grams in any order, as other tools' files hold them.

Each level is sorted by (its prefix's node, its last word), which needs the level below to be
numbered first. A file may list "a b c" without "a b". The trie needs that prefix as a node, so
`sort_levels` adds it, and `fill_prefixes` gives it backoff(a) + log P(b), which changes no score.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beamstar._support.parallel import count_jobs, ordered_map
from beamstar.errors import BeamstarError
from beamstar.ngram.arrays import Floats, Ints, Span, spans
from beamstar.ngram.limits import MAX_DEFAULT_JOBS, MAX_NODES
from beamstar.ngram.text import MARKERS
from beamstar.ngram.train.keys import make_keys, sort_keys
from beamstar.ngram.trie import Trie

_BLOCK = 2**19


class SortedLevel(NamedTuple):
    """The nodes of one level: the n-grams that were listed, and the prefixes of longer ones."""

    keys: Ints  # Rising: the parent's number in its own level << 32 | the last word
    rows: Ints  # The index of each in its list, or -1.

    @classmethod
    def of(cls, parents: Ints, words: Ints) -> "SortedLevel":
        """A level whose n-grams are in order already."""
        return cls(make_keys(parents, words), np.arange(len(words)))

    @property
    def words(self) -> Ints:
        return self.keys.astype(np.uint32)

    @property
    def parents(self) -> Ints:
        return (self.keys >> 32).astype(np.uint32)

    def arrange(self, values: Floats, missing: float) -> Floats:
        """The values that go with the list's rows, in the order of the nodes."""
        return np.append(values, values.dtype.type(missing))[self.rows]


OnRepeats = Callable[[int, Ints], None]
"""Called with the length and rows of duplicate n-grams. Unless it raises, they are dropped."""


def _find(keys: Ints, parents: Ints, words: Ints) -> Ints:
    """The number of each parent's child by each word, or -1."""
    found = np.full(len(parents), -1, np.int64)

    def find_block(span: Span) -> None:
        block = slice(*span)
        # Sorted searches stay in the cache.
        wanted, order = sort_keys(parents[block].astype(np.uint32), words[block])
        places = np.searchsorted(keys, wanted)
        found[block][order] = np.where(keys.take(places, mode="clip") == wanted, places, -1)

    if len(keys):
        list(
            ordered_map(find_block, spans(len(parents), _BLOCK), count_jobs(most=MAX_DEFAULT_JOBS))
        )
    return found


def sort_levels(words: int, ngrams: list[Ints], on_repeats: OnRepeats) -> list[SortedLevel]:
    """Sort the lists of bigrams, trigrams and so on, each [length, rows] of uint32 word ids.

    The lists are overwritten: row 0 of each tracks the node of the prefix found so far.
    """
    levels = [SortedLevel(np.arange(words, dtype=np.uint64), np.arange(words))]
    while ngrams:
        last = len(levels)
        keys, rows = sort_keys(ngrams[0][0], ngrams[0][last])
        del ngrams[0]
        if len(repeats := np.flatnonzero(keys[1:] == keys[:-1])):
            on_repeats(last + 1, rows[repeats + 1])
            keys, rows = np.delete(keys, repeats + 1), np.delete(rows, repeats + 1)
        found = [_find(keys, longer[0], longer[last]) for longer in ngrams]
        absent = [
            make_keys(longer[0][lost], longer[last][lost])
            for longer, places in zip(ngrams, found, strict=True)
            if (lost := places < 0).any()
        ]
        if absent:
            extra = np.unique(np.concatenate(absent))
            gaps = np.searchsorted(keys, extra)
            keys, rows = np.insert(keys, gaps, extra), np.insert(rows, gaps, -1)
            found = [_find(keys, longer[0], longer[last]) for longer in ngrams]
        for longer, places in zip(ngrams, found, strict=True):
            longer[0] = places
        levels.append(SortedLevel(keys, rows))
    return levels


def fill_prefixes(
    levels: list[SortedLevel], log_probs: list[Floats], backoffs: list[Floats]
) -> None:
    """Give each node that was not listed the score that backing off gives it."""
    for depth, level in enumerate(levels):
        nodes = np.flatnonzero(level.rows < 0)
        if not len(nodes):
            continue
        words: list[Ints] = []
        ancestors: Ints = nodes
        for lower in reversed(levels[: depth + 1]):
            keys = lower.keys[ancestors]
            words.insert(0, keys.astype(np.uint32))
            ancestors = keys >> 32
        score = log_probs[0][words[-1]].astype(np.float64)
        for length in range(1, depth + 1):  # Of the history.
            history: Ints = words[-1 - length].astype(np.int64)
            for step in range(1, length):
                history = _find(levels[step].keys, history, words[step - 1 - length])
            known = history >= 0
            score[known] += backoffs[length - 1][history[known]]
            if length < depth:
                match = _find(levels[length].keys, history, words[-1])
                score[match >= 0] = log_probs[length][match[match >= 0]]
        log_probs[depth][nodes] = score


def build_trie(
    levels: list[SortedLevel],
    log_probs: list[Floats],
    backoffs: list[Floats],
    log_factor: float = 0,
) -> Trie:
    """Join the levels. The values are in the nodes' order, and the top level needs no backoffs."""
    level_start = np.cumsum([0, *(len(level.keys) for level in levels)])
    if level_start[-1] > MAX_NODES:
        raise BeamstarError(f"the model has over {MAX_NODES:,} n-grams")
    first_child = [level_start[1:2].astype(np.uint32)]
    for depth, level in enumerate(levels[1:], 1):
        sizes = np.bincount(level.parents, minlength=len(levels[depth - 1].keys))
        first_child.append((level_start[depth] + np.cumsum(sizes)).astype(np.uint32))
    trie = Trie(
        word=np.concatenate([level.words for level in levels]),
        log_prob=np.concatenate(log_probs, dtype=np.float32),
        backoff=np.concatenate([[], *backoffs[: len(levels) - 1]], dtype=np.float32),
        first_child=np.concatenate(first_child),
        level_start=level_start,
        log_factor=float(log_factor),
    )
    for array in trie[:-1]:
        array.flags.writeable = False
    return trie


class NgramLists(NamedTuple):
    """A backoff model as a file lists it, with one entry for each order. Unigrams are by id."""

    ngrams: list[Ints]  # From bigrams up: [length, rows]
    log_probs: list[Floats]
    backoffs: list[Floats]


def backoff_trie(listing: NgramLists, on_repeats: OnRepeats) -> Trie:
    """The trie of a listing, whose arrays are overwritten."""
    ngrams, log_probs, backoffs = listing
    levels = sort_levels(len(log_probs[0]), ngrams, on_repeats)
    for depth, level in enumerate(levels):
        log_probs[depth] = level.arrange(log_probs[depth], 0)
        if depth < len(levels) - 1:
            backoffs[depth] = level.arrange(backoffs[depth], 0)
    fill_prefixes(levels, log_probs, backoffs)
    return build_trie(levels, log_probs, backoffs)


def number_words(listed: list[bytes]) -> tuple[list[bytes], Ints]:
    """Our vocabulary for a file's distinct words, and the id of each.

    A marker in capitals, such as `<UNK>`, is that marker unless the file has ours as well.
    """
    words = [marker.encode() for marker in MARKERS]
    markers = {word if word in listed else word.upper(): id for id, word in enumerate(words)}
    ids = []
    for word in listed:
        ids.append(markers.get(word, len(words)))
        if word not in markers:
            words.append(word)
    return words, np.array(ids, np.uint32)


def by_id(ids: Ints, values: Floats, words: int, missing: float) -> Floats:
    """The values of a file's words in order of id, with `missing` for a marker that it lacks."""
    placed = np.full(words, missing, values.dtype)
    placed[ids] = values
    return placed
