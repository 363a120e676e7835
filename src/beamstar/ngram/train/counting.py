"""Counting n-grams level by level, in sorted runs that are then merged.

Each position of the corpus carries the number of the n-gram that ends there. That number and the
next word make one 64-bit key for an n-gram of the next level, whatever the order, and the keys
sort as the trie's nodes do. Nothing larger than a block is ever held. With a = 3 and b = 4:

    tokens          <s>    a      b      a      b      </s>
    unigram          1     3      4      3      4      2
    key                   (1,3)  (3,4)  (4,3)  (3,4)  (4,2)
    bigram                 0      1      3      1      2       the key's rank among distinct keys
    key                          (0,4)  (1,3)  (3,4)  (1,2)    and so on, for the trigrams

A level takes three steps: `_sort_runs` sorts each block's keys, `_merge` merges the runs and adds
up the counts of equal keys, and `_renumber` hands each position its n-gram's new number.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.ngram.arrays import Ints, Span
from beamstar.ngram.limits import MAX_NODES
from beamstar.ngram.train.columns import ColumnStore, IntColumn, discard
from beamstar.ngram.train.keys import sort_keys
from beamstar.ngram.trie import START

_NONE = np.uint32(2**32 - 1)  # No n-gram of this length ends here.


class CountedLevel(NamedTuple):
    """The distinct n-grams of one length, in the trie's order. Each level numbers its own."""

    word: IntColumn  # The last word.
    parent: IntColumn  # The n-gram without its last word.
    suffix: IntColumn  # The n-gram without its first word.
    counts: IntColumn  # How often it occurs.


class _Runs(NamedTuple):
    """The sorted, distinct n-grams of each block of the corpus, end to end."""

    key: IntColumn
    suffix: IntColumn
    counts: IntColumn
    rank: IntColumn  # [positions] where in its run the n-gram that ends here stands
    starts: list[int]  # [runs + 1]


def count_levels(
    workspace: ColumnStore, tokens: IntColumn, order: int, advance: Callable[[int], None]
) -> Iterator[CountedLevel]:
    """The levels from bigrams up, of sentences that stand end to end with their markers."""
    nodes, total = tokens, 0
    for length in range(2, order + 1):
        runs, splitters = _sort_runs(workspace, tokens, nodes, advance)
        if nodes is not tokens:
            nodes.discard()
        cuts = _cut(runs, splitters)
        level, merged = _merge(workspace, runs, cuts, len(tokens))
        discard(runs.key, runs.suffix, runs.counts)
        total += len(level.word)
        if total > MAX_NODES:
            raise BeamstarError(f"the text has over {MAX_NODES:,} n-grams; lower the order")
        if length < order:
            nodes = _renumber(workspace, runs, cuts, merged)
        discard(runs.rank, merged)
        advance(len(tokens))
        yield level


def _group(ordered: Ints, order: Ints) -> tuple[Ints, Ints]:
    """Where each distinct key starts in `ordered`, which is `keys[order]`; and each key's rank."""
    is_first = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    heads = np.flatnonzero(is_first)
    is_first[:1] = False
    ranks = np.empty(len(ordered), np.uint32)
    ranks[order] = np.cumsum(is_first, dtype=np.uint32)
    return heads, ranks


def _sort_runs(
    workspace: ColumnStore, tokens: IntColumn, nodes: IntColumn, advance: Callable[[int], None]
) -> tuple[_Runs, Ints]:
    """The runs, and keys that split them all into parts of about a block."""

    def sort_block(span: Span) -> tuple[Ints, Ints, Ints, Ints]:
        start, stop = span
        words, shorter = tokens.read(start, stop), nodes.read(start, stop)
        before = nodes.read(start - 1, start) if start else [_NONE]
        parents = np.concatenate([before, shorter[:-1]])
        ends = (parents != _NONE) & (words != START)
        keys, order = sort_keys(parents[ends], words[ends])
        heads, ranks = _group(keys, order)
        rank = np.full(stop - start, _NONE)
        rank[ends] = ranks
        counts = np.diff(heads, append=len(order)).astype(np.uint32)
        return keys[heads], shorter[ends][order[heads]], counts, rank

    column, blocks = workspace.column, workspace.spans(len(tokens))
    runs = _Runs(column(np.uint64), column(np.uint32), column(np.uint32), column(np.uint32), [0])
    # A part holds `every` samples, and under `stride` more keys of each run: at most a block.
    stride = max(1, workspace.block // (4 * len(blocks)))
    every = max(1, 3 * workspace.block // (4 * stride))
    samples = []
    for keys, suffix, counts, rank in workspace.map(sort_block, blocks):
        for target, block in zip(runs[:4], (keys, suffix, counts, rank), strict=True):
            target.append(block)
        runs.starts.append(len(runs.key))
        samples.append(keys[stride - 1 :: stride].copy())
        advance(len(rank))
    return runs, np.sort(np.concatenate(samples))[every::every].copy()


def _cut(runs: _Runs, splitters: Ints) -> Ints:
    """[parts + 1, runs] where each part of the merge starts in each run."""
    cuts = np.empty((len(splitters) + 2, len(runs.starts) - 1), np.int64)
    cuts[0], cuts[-1] = runs.starts[:-1], runs.starts[1:]
    for run, (start, stop) in enumerate(zip(cuts[0], cuts[-1], strict=True)):
        cuts[1:-1, run] = start + np.searchsorted(runs.key.read(start, stop), splitters)
    return cuts


def _merge(
    workspace: ColumnStore, runs: _Runs, cuts: Ints, most: int
) -> tuple[CountedLevel, IntColumn]:
    """The level, and the number there of each entry of the runs, part by part."""

    def merge_part(part: int) -> tuple[Ints, ...]:
        wanted = list(zip(cuts[part].tolist(), cuts[part + 1].tolist(), strict=True))
        keys = runs.key.read_spans(wanted)
        order = np.argsort(keys, kind="stable")  # Timsort, which merges what is already sorted.
        heads, ranks = _group(keys[order], order)
        firsts = order[heads]
        keys, suffix = keys[firsts], runs.suffix.read_spans(wanted)[firsts]
        counts = np.zeros(len(heads), count_type)
        np.add.at(counts, ranks, runs.counts.read_spans(wanted).astype(count_type, copy=False))
        parent = (keys >> 32).astype(np.uint32)
        return keys.astype(np.uint32), parent, suffix, counts, ranks

    column = workspace.column
    count_type: type[np.integer] = np.uint32 if most < 2**32 else np.int64
    level = CountedLevel(
        column(np.uint32), column(np.uint32), column(np.uint32), column(count_type)
    )
    merged = column(np.uint32)
    for *blocks, ranks in workspace.map(merge_part, range(len(cuts) - 1)):
        merged.append(ranks + np.uint32(min(len(level.word), MAX_NODES)))
        for target, block in zip(level, blocks, strict=True):
            target.append(block)
    return level, merged


def _renumber(workspace: ColumnStore, runs: _Runs, cuts: Ints, merged: IntColumn) -> IntColumn:
    """The number of the n-gram that ends at each position."""
    sizes = np.diff(cuts, axis=0)
    stops = np.cumsum(sizes).reshape(sizes.shape)
    blocks = workspace.spans(len(runs.rank))

    def renumber_block(run: int) -> Ints:
        wanted = zip((stops[:, run] - sizes[:, run]).tolist(), stops[:, run].tolist(), strict=True)
        numbers = np.append(merged.read_spans(wanted), _NONE)
        return numbers.take(runs.rank.read(*blocks[run]), mode="clip")

    return workspace.column(np.uint32, workspace.map(renumber_block, range(len(blocks))))
