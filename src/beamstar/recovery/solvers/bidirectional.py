"""Search from both ends of a document, and meet in the middle.

Let U be the Lagrangian bound. Wherever a document is cut, what it loses against U is the sum of
three parts: how far its prefix is below the best relaxed one, the same for its suffix, and how far
the best relaxed walk through that place is below U. Give each side half of the third part. Then the
loss of either side grows with its length, so a document that beats a score S splits into a prefix
and a suffix that each lose less than (U - S) / 2, with one arc between them. That saves much,
because the number of prefixes grows steeply with the loss allowed.

With U = -80 and S = -86, a one-ended search must visit every prefix that loses under 6 nats. Here
each side visits those that lose under 3, and a hash table joins each prefix to the suffixes that
hold the rest of the bag.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.bounds.forward_backward import Relaxation
from beamstar.recovery.bounds.ng_route import WordSets, single_words
from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import NONE, Automaton, Indexes, Integers, Records, step
from beamstar.recovery.graph.counters import MIX, CounterKey, Counters
from beamstar.recovery.solvers.labels import ARC, Side, bits_for, sweep, trace_back

_FORCED_PASSES = 4
_OTHER_MIX = np.uint64(
    0xBF58476D1CE4E5B9
)  # The filter's false hits would collide under its own hash.


class Meeting(NamedTuple):
    """What one search from both ends found."""

    paths: list[Integers]  # the best document that it came upon, if any
    labels: int
    is_complete: bool  # whether that is the best of all, if any beats the floor


class _Half(NamedTuple):
    """A side that has been searched."""

    first: Indexes  # as in `Side`
    labels: Records


class _JoinTable(NamedTuple):
    """Buffers for a hash join of two layers."""

    filter: CounterKey  # a bit for the hash of each prefix
    passed: Indexes  # the suffixes that pass it
    buckets: Indexes  # a place in `passed`, plus 1; or 0
    chain: Indexes  # the same, for the one before in its bucket


def meet(
    relaxation: Relaxation, counters: Counters, floor: float, labels: Records, halt: Halt
) -> Meeting:
    """Look for the best document above `floor`. `labels` is the buffer to search in.

    The counters must fit a key of one slot. Layer k of the forward side holds prefixes of k words,
    and that of the backward side suffixes of k + 1, each in the state that its first word enters.
    """
    automaton, length, full = relaxation.automaton, counters.length, counters.full[0]
    forward, backward = _sides(relaxation, counters, floor)
    start, keys = np.full(len(automaton.end), -np.inf), np.full(len(automaton.end), full)
    start[automaton.start] = 0.0
    prefixes = sweep(forward, labels[: len(labels) // 2], start, keys, halt)  # The smaller side.
    if prefixes == NONE:
        return Meeting([], 0 if halt[0] else len(labels) // 2, is_complete=False)
    left, right = _Half(forward.first, labels), _Half(backward.first, labels[prefixes:])
    start = relaxation.after[-1] - relaxation.multiplier
    suffixes = sweep(backward, right.labels, start, keys - backward.unit, halt)
    if suffixes == NONE:
        return Meeting([], prefixes if halt[0] else len(labels), is_complete=False)

    widest = int(max((half.first[:, -1] - half.first[:, 0]).max() for half in (left, right)))
    passed, chain = np.empty((2, widest), np.uint32)
    buckets = np.empty(16 * widest + 64, np.uint32)
    table = _JoinTable(np.empty(widest + 1, np.uint64), passed, buckets, chain)
    cut, prefix, before, after = _join(automaton, left, right, full, table)
    if cut == NONE:
        return Meeting([], prefixes + suffixes, is_complete=True)
    head, tail = np.full(cut + 1, before, np.uint32), np.full(length - cut, after, np.uint32)
    key = labels["key"][prefix]
    trace_back(forward, left.labels, key, head)
    trace_back(backward, right.labels, full - key, tail)
    path = automaton.last[np.concatenate([head[1:], tail[::-1]])].astype(np.int64)
    return Meeting([path], prefixes + suffixes, is_complete=True)


def _sides(relaxation: Relaxation, counters: Counters, floor: float) -> tuple[Side, Side]:
    """The arcs and the limits of both sides, for documents above `floor`."""
    automaton, arcs = relaxation.automaton, np.count_nonzero(relaxation.through > floor)
    states, counter = len(automaton.end), np.append(counters.own_counter, 0)[automaton.last]
    unit, mask = counters.fields["unit"][counter], counters.fields["mask"][counter]
    forward, backward = (
        Side(
            first_arc=np.zeros(states + 1, np.uint32),
            arcs=np.empty(arcs, ARC),
            unit=unit,
            mask=mask,
            ahead=np.zeros(states, np.uint64),
            limit=np.empty((counters.length, states)),
            first=np.empty((counters.length, states + 1), np.uint32),
        )
        for _ in range(2)
    )
    _list_arcs(relaxation, floor, forward, backward)
    _set_limits(relaxation, floor, forward, backward)
    _find_forced(forward, single_words(automaton, counters), backward.ahead)
    return forward, backward


@lean_kernel
def _list_arcs(relaxation: Relaxation, floor: float, forward: Side, backward: Side) -> None:
    """Give both sides the arcs that a document above `floor` may take."""
    automaton, multiplier, count = relaxation.automaton, relaxation.multiplier, 0
    for state in range(len(multiplier)):
        for arc in range(automaton.first_arc[state], automaton.first_arc[state + 1]):
            if relaxation.through[arc] > floor:
                entry = backward.arcs[count]
                entry.gain, entry.source = automaton.weight[arc], automaton.target[arc]
                forward.first_arc[entry.source] += 1
                count += 1
        backward.first_arc[state + 1] = count
    for state in range(len(multiplier)):
        forward.first_arc[state + 1] += forward.first_arc[state]
    for state in range(len(multiplier)):
        for entry in backward.arcs[backward.first_arc[state] : backward.first_arc[state + 1]]:
            forward.first_arc[entry.source] -= 1
            turned = forward.arcs[forward.first_arc[entry.source]]
            turned.gain, turned.source = entry.gain - multiplier[entry.source], state
            entry.gain -= multiplier[state]


@lean_kernel
def _set_limits(relaxation: Relaxation, floor: float, forward: Side, backward: Side) -> None:
    """Split the gap between the sides. The last word always goes to the suffix."""
    length = len(forward.limit)
    for place in range(length + 1):
        for state in range(len(relaxation.multiplier)):
            before, after = relaxation.before[place, state], relaxation.after[place, state]
            prefix = suffix = np.inf
            if before + after > floor:
                prefix = (floor + before - after) / 2 if place < length else before
                suffix = floor - prefix - relaxation.multiplier[state]
            if place < length:
                forward.limit[place, state] = prefix
            if place > 0:
                backward.limit[length - place, state] = suffix


@lean_kernel
def _find_forced(forward: Side, single: WordSets, forced: WordSets) -> None:
    """Find single words that come before a state in every walk: no suffix from there holds them."""
    for _ in range(_FORCED_PASSES):
        for state in range(len(single)):
            arcs = forward.arcs[forward.first_arc[state] : forward.first_arc[state + 1]]
            words = ~np.uint64(0) if len(arcs) else np.uint64(0)
            for arc in arcs:
                words &= forced[arc.source] | single[arc.source]
            forced[state] = words


@lean
def _state_of(first: Indexes, label: int) -> int:
    """The state whose group holds `label`, in the layer whose groups start at `first`."""
    low, high = 0, len(first) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if first[middle] <= label else (low, middle)
    return low


@lean
def _filter(prefixes: Records, suffixes: Records, full: np.uint64, table: _JoinTable) -> int:
    """List the suffixes that may have a prefix for the rest of the bag, and return their number."""
    bits, count, one = bits_for(4 * len(prefixes)), np.uint64(0), np.uint64(1)
    shift, low_bits, slot_bits = np.uint64(64 - bits), np.uint64(63), np.uint64(6)
    table.filter[: 1 << (bits - 6)] = 0
    for prefix in prefixes:
        bit = (full - prefix.key) * MIX >> shift
        table.filter[bit >> slot_bits] |= one << (bit & low_bits)
    for index in range(len(suffixes)):
        bit = suffixes[index].key * MIX >> shift
        table.passed[count] = index
        count += table.filter[bit >> slot_bits] >> (bit & low_bits) & one
    return as_int(count)


@lean_kernel
def _join(
    automaton: Automaton, left: _Half, right: _Half, full: np.uint64, table: _JoinTable
) -> tuple[int, int, int, int]:
    """The best prefix and suffix that share out the bag, and that an arc joins.

    Returns the prefix's length (NONE if there are none), its label, and the states of both.
    """
    length, best, found = len(left.first), -np.inf, (NONE, NONE, NONE, NONE)
    for cut in range(length):
        before, after = left.first[cut], right.first[length - cut - 1]
        prefixes, suffixes = left.labels[before[0] : before[-1]], right.labels[after[0] : after[-1]]
        passed = _filter(prefixes, suffixes, full, table)
        if not passed:
            continue
        bits = bits_for(passed)
        shift, table.buckets[: 1 << bits] = np.uint64(64 - bits), 0
        for place in range(passed):
            bucket = suffixes[table.passed[place]].key * _OTHER_MIX >> shift
            table.chain[place], table.buckets[bucket] = table.buckets[bucket], place + 1
        for index in range(len(prefixes)):
            rest = full - prefixes[index].key
            place = as_int(table.buckets[rest * _OTHER_MIX >> shift]) - 1
            while place != NONE:
                other = as_int(table.passed[place])
                if suffixes[other].key == rest:
                    source = _state_of(before, before[0] + index)
                    target = _state_of(after, after[0] + other)
                    weight, reached = step(automaton, source, as_int(automaton.last[target]))
                    score = prefixes[index].value + weight + suffixes[other].value
                    if reached == target and score > best:
                        best, found = score, (cut, before[0] + index, source, target)
                place = as_int(table.chain[place]) - 1
    return found
