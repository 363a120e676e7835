"""One side of the search from both ends: every prefix, or every suffix, that stays above its limit.

Both are called labels, as in the literature on vehicle routing. A label is the words that it has
left and its value. A layer holds the labels of one length, in a group for each state, and a group
is made from the groups of the last layer that have an arc to it. Nothing above the limit is pruned,
and no label points to its parent: the few that are wanted are looked for afterwards.

Most labels are barely above their limit, and stay above it only on their best arcs. So a group is
sorted into tiers by that margin, and an arc reads only the tiers whose margin covers its loss.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import NONE, Float64s, Indexes, Records, record_type
from beamstar.recovery.graph.counters import MIX, CounterKey

LABEL = record_type([("key", np.uint64), ("value", np.float64)])
ARC = record_type([("gain", np.float64), ("source", np.uint32)], align=True)

_TIERS, _TIERS_PER_NAT = 8, 4.0
_SMALL_GROUP = 16  # Fewer labels than this are not sorted.
_MERGE_BITS = 16


class Side(NamedTuple):
    """The graph as one side walks it, and where its labels stand."""

    first_arc: Indexes  # [states + 1] of the arcs that lead to each state
    arcs: Records
    unit: CounterKey  # [states] one copy of the word that a label takes on reaching each
    mask: CounterKey  # [states] all its copies
    ahead: CounterKey  # [states] single words that every walk on from each has yet to use
    limit: Float64s  # [layers, states] what the value of a label must beat
    first: Indexes  # [layers, states + 1] where each group starts among the labels


class LabelPool:
    """Reusable buffers of labels. Touching fresh memory can take longer than the search itself."""

    def __init__(self) -> None:
        self._free: list[Records] = []  # Any thread may pop and append.

    @contextmanager
    def borrow(self, size: int) -> Iterator[Records]:
        """A buffer of `size` labels, which returns to the pool afterwards."""
        try:
            labels = self._free.pop()
        except IndexError:
            labels = np.empty(size, LABEL)
        if len(labels) < size:
            labels = np.empty(size, LABEL)
        yield labels[:size]
        self._free.append(labels)


class _SweepScratch(NamedTuple):
    best: Float64s  # [2, states] the highest value in each group of the last two layers
    tier_stop: Indexes  # [2, states, _TIERS + 1] where each tier of a group stops
    group: Records  # the one that is being made
    buckets: Indexes


def sweep(side: Side, labels: Records, start: Float64s, keys: CounterKey, halt: Halt) -> int:
    """Fill `labels`, from those with the values `start` and the `keys` in each state.

    Returns their number, or NONE if they do not fit or the search is halted.
    """
    states = len(start)
    scratch = _SweepScratch(
        best=np.empty((2, states)),
        tier_stop=np.empty((2, states, _TIERS + 1), np.uint32),
        group=np.empty(len(labels) // 16 + _SMALL_GROUP, LABEL),
        buckets=np.zeros(1 << _MERGE_BITS, np.uint32),
    )
    return _sweep(side, labels, start, keys, scratch, halt)


@lean
def bits_for(entries: int) -> int:
    """The logarithm of the size of a hash table that so many entries leave mostly empty."""
    bits = 6
    while 1 << bits < 8 * entries:
        bits += 1
    return bits


@lean
def _tier(margin: float) -> np.uint64:
    """0 for a label that was merged away, and from 1 up for the others."""
    return np.uint64(as_int(min(max(margin * _TIERS_PER_NAT + 1, 0.0), _TIERS)))


@lean
def _extend(
    side: Side, labels: Records, scratch: _SweepScratch, layer: int, state: int
) -> tuple[int, int]:
    """Gather the labels that reach `state` above its limit. Returns their number, or NONE if there
    is no space, and how many arcs gave any.
    """
    unit, mask, ahead, group = side.unit[state], side.mask[state], side.ahead[state], scratch.group
    best, tier_stop = scratch.best[1 - layer % 2], scratch.tier_stop[1 - layer % 2]
    limit, size, sources = side.limit[layer, state], np.uint64(0), 0
    for arc in side.arcs[side.first_arc[state] : side.first_arc[state + 1]]:
        source, gain = arc.source, arc.gain
        if best[source] + gain > limit:
            lowest = _tier(max(limit - gain - side.limit[layer - 1, source], 0.0))
            first, stop = side.first[layer - 1, source], tier_stop[source, lowest]
            if as_int(size + stop - first) >= len(group):
                return NONE, sources
            before = size
            for parent in range(np.uint64(first), np.uint64(stop)):  # With no branch to mispredict.
                key, value = labels[parent].key, labels[parent].value + gain
                group[size].key, group[size].value = key - unit, value
                size += np.uint64((value > limit) & (key & mask != 0) & (key & ahead == ahead))
            sources += as_int(size > before)
    return as_int(size), sources


@lean
def _merge(group: Records, buckets: Indexes) -> None:
    """Of two labels with the same key, give the better value to one and -inf to the other.

    A bucket remembers only its last label. The few duplicates that this lets through cost only
    time.
    """
    shift = np.uint64(64 - min(bits_for(len(group)), _MERGE_BITS))
    for index in range(np.uint64(len(group))):
        label = group[index]
        bucket = label.key * MIX >> shift
        other = np.uint64(min(as_int(buckets[bucket]), as_int(index)))
        buckets[bucket] = index
        if (group[other].key ^ label.key) | np.uint64(other == index) == 0:  # One rare branch.
            label.value, group[other].value = max(label.value, group[other].value), -np.inf


@lean
def _store(group: Records, labels: Records, first: int, limit: float, tier_stop: Indexes) -> float:
    """Copy `group` to `labels` from `first` on, highest tier first. Returns its highest value."""
    best = -np.inf
    if len(group) < _SMALL_GROUP:
        for label in group:
            labels[np.uint64(first)], best = label, max(best, label.value)
            first += label.value > limit
        tier_stop[:] = first
        return best
    tier_stop[:] = 0
    for label in group:
        tier_stop[_tier(label.value - limit)] += 1
        best = max(best, label.value)
    for tier in range(_TIERS, -1, -1):
        tier_stop[tier], first = first, first + as_int(tier_stop[tier])
    for label in group:
        place = _tier(label.value - limit)
        labels[tier_stop[place]] = label
        tier_stop[place] += 1
    return best


@lean_kernel
def _sweep(
    side: Side,
    labels: Records,
    start: Float64s,
    keys: CounterKey,
    scratch: _SweepScratch,
    halt: Halt,
) -> int:
    layers, states = side.limit.shape
    stop, is_alive = as_int(0), True
    for layer in range(layers):
        if halted(halt):
            return NONE
        for state in range(states):
            limit, size, sources = side.limit[layer, state], as_int(0), 1
            side.first[layer, state], scratch.best[layer % 2, state] = stop, -np.inf
            if layer == 0 and start[state] > limit:
                scratch.group[0].key, scratch.group[0].value, size = keys[state], start[state], 1
            elif layer and is_alive and limit < np.inf:
                size, sources = _extend(side, labels, scratch, layer, state)
            if size == NONE or stop + size > len(labels):
                return NONE
            if size:
                group, tier_stop = scratch.group[:size], scratch.tier_stop[layer % 2, state]
                if sources > 1:
                    _merge(group, scratch.buckets)
                scratch.best[layer % 2, state] = _store(group, labels, stop, limit, tier_stop)
                stop = as_int(tier_stop[1])
        side.first[layer, states], is_alive = stop, stop > side.first[layer, 0]
    return stop


@lean_kernel
def trace_back(side: Side, labels: Records, key: np.uint64, states: Indexes) -> None:
    """Fill in the state of each layer on the way to the best label with `key` in `states[-1]`."""
    for layer in range(len(states) - 1, 0, -1):
        state, best = states[layer], -np.inf
        key += side.unit[state]
        for arc in side.arcs[side.first_arc[state] : side.first_arc[state + 1]]:
            first = side.first[layer - 1]
            for index in range(first[arc.source], first[arc.source + 1]):
                if labels[index].key == key and labels[index].value + arc.gain > best:
                    best, states[layer - 1] = labels[index].value + arc.gain, arc.source
