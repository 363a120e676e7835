"""From counts to probabilities, a level at a time.

Stupid backoff is from Brants et al. (2007). Interpolated modified Kneser-Ney is from Chen and
Goodman (1998), with the choices of KenLM's lmplz (Heafield et al. 2013), whose models ours equal.

Say that "the" was followed by "cat" 3 times and "dog" once, and the discounts are 0.5, 1 and 1.5:

    stupid backoff   S(cat | the) = 3 / 4
    Kneser-Ney       backoff(the) = (1.5 + 0.5) / 4
                     P(cat | the) = (3 - 1.5) / 4 + backoff(the) * P(cat)

Below the top order, Kneser-Ney counts the distinct words that precede an n-gram (its adjusted
count) in place of its occurrences.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beamstar.ngram.arrays import Floats, Ints, Span
from beamstar.ngram.train.columns import (
    ColumnStore,
    FloatColumn,
    IntColumn,
    bincount,
    discard,
    scatter,
    take,
)
from beamstar.ngram.train.counting import CountedLevel
from beamstar.ngram.trie import START, UNKNOWN

FALLBACK_DISCOUNTS = np.array([0, 0.5, 1, 1.5])
START_LOG_PROB = -99 * math.log(10)
"""`<s>` is never predicted. This is what ARPA files give it."""


class LevelEstimate(NamedTuple):
    """One level's probabilities, and what its n-grams tell about their parents."""

    probability: FloatColumn
    kept_children: IntColumn  # [the level below]
    log_backoff: FloatColumn  # [the level below]


def relative_frequencies(word_counts: Ints) -> Floats:
    """Stupid backoff's unigram scores. If `<unk>` never occurs, it gets half a count."""
    counts = word_counts.astype(np.float64)
    total = counts.sum() - counts[START]
    counts[UNKNOWN] = counts[UNKNOWN] or 0.5
    return counts / total


def interpolated_unigrams(weights: Ints, discounts: Floats) -> Floats:
    """Kneser-Ney's unigram probabilities, which give every word but `<s>` a uniform share."""
    taken = discounts[np.minimum(weights, 3)]
    return (weights - taken + taken.sum() / (len(weights) - 1)) / weights.sum()


def adjusted_counts(workspace: ColumnStore, counts: IntColumn, above: CountedLevel) -> IntColumn:
    """How many distinct words precede each n-gram. One that starts a sentence keeps its count."""
    adjusted = workspace.column(counts.dtype.type)
    for block in bincount(workspace, above.suffix, len(counts)):
        plain = counts.read(len(adjusted), len(adjusted) + len(block))
        adjusted.append(np.where(block == 0, plain, block))
    return adjusted


def last_ngrams(workspace: ColumnStore, levels: list[CountedLevel], first_seen: Ints) -> list[int]:
    """The n-gram of each length that lmplz meets last, for as long as there is one.

    It sorts by the last word, then the one before, and so on, each in order of first_seen.
    """

    def first_word(node: int, length: int) -> int:
        for level in reversed(levels[: length - 1]):
            node = int(level.parent.read(node, node + 1)[0])
        return node

    last = [int(first_seen.argmax())]
    for length, level in enumerate(levels[:-1], 2):
        longer = [
            (first_seen[first_word(start + place, length)], start + place)
            for start, stop in workspace.spans(len(level.suffix))
            for place in np.flatnonzero(level.suffix.read(start, stop) == last[-1]).tolist()
        ]
        if not longer:
            break
        last.append(max(longer)[1])
    return last


def find_discounts(weights: IntColumn, counts: IntColumn, last: int | None) -> Floats | None:
    """What is taken off counts of 0, 1, 2 and more, or None where the data cannot tell.

    lmplz tallies its `last` n-gram by the plain count, not the adjusted one. That moves a discount
    very slightly, and we do the same, so that both tools give the same model.
    """
    seen = np.zeros(6, np.int64)  # How many n-grams have each count.
    for block in weights.blocks():
        seen += np.bincount(np.minimum(block, 5), minlength=6)
    if last is not None:
        seen[min(weights.read(last, last + 1)[0], 5)] -= 1
        seen[min(counts.read(last, last + 1)[0], 5)] += 1
    if not seen[1:4].all():
        return None
    ratio = seen[1] / (seen[1] + 2 * seen[2])
    k = np.arange(1, 4)
    discounts = k - (k + 1) * ratio * seen[2:5] / seen[1:4]
    return np.append(0, discounts) if (discounts > 0).all() else None


class KneserNey(NamedTuple):
    """What a level needs, beside its counts, to be discounted and interpolated."""

    weights: IntColumn  # The adjusted counts.
    discounts: Floats
    lower: FloatColumn  # The probabilities of the level below.


def estimate(
    workspace: ColumnStore,
    level: CountedLevel,
    parents: int,
    threshold: int,
    kneser_ney: KneserNey | None,
) -> LevelEstimate:
    """Estimate a level above the first: by relative frequency, unless `kneser_ney` is given."""
    column = workspace.column
    lower = take(workspace, kneser_ney.lower, level.suffix) if kneser_ney else column(np.float32)

    def estimate_span(span: Span) -> tuple[Floats, Ints, Ints, Floats]:
        parent, counts = level.parent.read(*span), level.counts.read(*span)
        is_first = np.append(True, parent[1:] != parent[:-1])
        history = np.cumsum(is_first) - 1
        weights = (kneser_ney.weights.read(*span) if kneser_ney else counts).astype(np.float64)
        totals, kept = np.bincount(history, weights), counts > threshold
        if kneser_ney is None:
            probability, log_backoff = weights / totals[history], np.zeros(len(totals))
        else:
            taken = kneser_ney.discounts.take(weights.astype(np.intp), mode="clip")
            if threshold:  # A pruned n-gram gives all of its weight to the lower order.
                taken = np.where(kept, taken, weights)
            freed = np.bincount(history, taken)
            probability = (weights - taken + freed[history] * lower.read(*span)) / totals[history]
            log_backoff = np.log(freed / totals)
        children = np.bincount(history, kept if threshold else None).astype(np.uint32)
        return (
            probability.astype(np.float32),
            parent[is_first],
            children,
            log_backoff.astype(np.float32),
        )

    probability, log_backoff = column(np.float32), column(np.float32)
    places, children = column(np.uint32), column(np.uint32)
    columns = probability, places, children, log_backoff
    for blocks in workspace.map(estimate_span, _spans_of_whole_histories(workspace, level.parent)):
        for target, block in zip(columns, blocks, strict=True):
            target.append(block)
    found = LevelEstimate(
        probability,
        column(np.uint32, scatter(workspace, places, children, parents)),
        column(np.float32, scatter(workspace, places, log_backoff, parents)),
    )
    discard(lower, places, children, log_backoff)
    return found


def _spans_of_whole_histories(workspace: ColumnStore, parent: IntColumn) -> Iterator[Span]:
    """Spans of about a block that keep the n-grams of one history together."""
    start, step = 0, min(workspace.block, 2**16)
    while start < len(parent):
        stop = min(start + workspace.block, len(parent))
        last = parent.read(stop - 1, stop)[0]
        while more := int(np.searchsorted(parent.read(stop, stop + step), last, side="right")):
            stop += more
        yield start, stop
        start = stop
