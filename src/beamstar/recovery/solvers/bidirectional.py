"""Search from both ends of a sentence, and meet in the middle.

Let U be the Lagrangian bound. Rank prefixes and suffixes by the mean of the forward and backward
tables. Then f falls from U as either grows, and wherever a sentence is cut, the f of its prefix and
the f of its suffix add up to U plus its score. So a sentence that beats a score S splits into a
prefix and a suffix that both stay above (U + S) / 2. Each side has only half the gap to explore,
and the number of prefixes grows about exponentially with the gap.

With U = -80 and S = -86, a one-ended search must visit every prefix above -86. Here each side
visits only those above -83, and a hash table joins each prefix to the suffixes that hold the rest
of the bag.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean_kernel
from beamstar.recovery.bounds.lagrangian import lagrangian
from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import (
    NONE,
    Automaton,
    Float64s,
    Indexes,
    Integers,
    Records,
    step,
)
from beamstar.recovery.graph.counters import BREAKS, MIX, SPARE
from beamstar.recovery.graph.space import Space
from beamstar.recovery.solvers.beam import beam_pass

_MOST_ARCS = 400_000


class BidirectionalRound(NamedTuple):
    """What one round found."""

    paths: list[Integers]
    upper_bound: float  # no other document scores higher
    expanded: int
    was_cut: bool = True  # by the width or a halt


class BidirectionalSearch:
    """The two searches over one space."""

    @staticmethod
    def applies_to(space: Space) -> bool:
        """Whether the space is a plain bag, small enough to reverse and to match keys by hash."""
        counters, arcs = space.counters, len(space.automaton.end) * len(space.label)
        plain = not (counters.counts[BREAKS] or counters.counts[SPARE] or len(space.junctions.at))
        return plain and len(counters.full) == 1 and arcs <= _MOST_ARCS

    def __init__(self, space: Space, prices: Float64s, halt: Halt) -> None:
        self._halt, length, states = halt, space.counters.length, len(space.automaton.end)
        # Backwards, the last run comes first, which the reversed arcs see to.
        unordered = space.counters._replace(final=NONE)
        self._spaces = space, space._replace(automaton=_reversed(space), counters=unordered)
        forward, backward = (
            lagrangian(side.automaton, side.counters, prices, halt, whole=True)
            for side in self._spaces
        )
        self.bound = np.inf
        if halt[0]:
            return
        best = forward.table[length, space.automaton.start]
        self.bound = best + forward.total
        price = np.append(forward.cost[::2], 0.0)[space.automaton.last]
        # Row k of each: the best walk after a state, and the best one up to it, with k words left.
        after, before = forward.table[:length], backward.table[length - 1 :: -1, :states] - price
        with np.errstate(invalid="ignore"):
            half_difference = (after - before) / 2
        alive = np.isfinite(half_difference)
        self._futures = (
            forward._replace(table=np.where(alive, best / 2 + half_difference, -np.inf)),
            backward._replace(
                table=np.where(alive, best / 2 - half_difference + price, -np.inf)[::-1].copy()
            ),
        )

    def meet(self, width: int, floor: float) -> BidirectionalRound:
        """Look for a sentence above `floor`, with `width` prefixes and suffixes of each length."""
        space = self._spaces[0]
        if self._halt[0]:
            return BidirectionalRound([], np.inf, 0)
        half = (self.bound + floor) / 2
        left, right = (
            beam_pass(side, future, width, 1, half, self._halt)
            for side, future in zip(self._spaces, self._futures, strict=True)
        )
        if left.halted or right.halted:
            return BidirectionalRound([], np.inf, left.expanded + right.expanded)
        paths = list(islice(left.paths(), 1))
        whole = np.sum(space.counters.fields["hash"] * space.counters.counts.astype(np.uint64))
        buckets = np.zeros(1 << (2 * len(right.prefixes)).bit_length(), np.uint32)
        prefix, suffix = _best_join(space.automaton, left.prefixes, right.prefixes, whole, buckets)
        if prefix != NONE:
            paths.append(np.concatenate([left.path_to(prefix), right.path_to(suffix)[::-1]]))
        upper_bound = floor + max(left.dropped - half, 0.0) + max(right.dropped - half, 0.0)
        return BidirectionalRound(
            paths, upper_bound, left.expanded + right.expanded, was_cut=upper_bound > floor
        )


def _reversed(space: Space) -> Automaton:
    """The same states with every arc turned round, and a new start that leads to each of them.

    An arc carries the last word of the state that it enters, so one symbol may have many arcs.
    """
    automaton, states, symbols = space.automaton, len(space.automaton.end), len(space.label)
    weight, target = np.empty((states, symbols)), np.empty((states, symbols), np.uint32)
    arcs = states * (symbols + 1)
    reverse = Automaton(
        first_arc=np.zeros(states + 2, np.uint32),
        symbol=np.empty(arcs, np.uint32),
        target=np.empty(arcs, np.uint32),
        weight=np.empty(arcs),
        parent=np.full(states + 1, NONE),
        backoff=np.zeros(states + 1),
        last=np.append(automaton.last, np.uint32(symbols)),
        end=np.full(states + 1, -np.inf),
        start=states,
    )
    _reverse_arcs(automaton, weight, target, reverse)
    return reverse


@lean_kernel
def _reverse_arcs(
    automaton: Automaton, weight: Float64s, target: Indexes, reverse: Automaton
) -> None:
    states, symbols = weight.shape
    for state in range(states):  # Spell out the backoff, and count the arcs into each state.
        parent = automaton.parent[state]
        for symbol in range(symbols):
            weight[state, symbol], target[state, symbol] = -np.inf, 0
            if parent != NONE:
                weight[state, symbol] = automaton.backoff[state] + weight[parent, symbol]
                target[state, symbol] = target[parent, symbol]
        for arc in range(automaton.first_arc[state], automaton.first_arc[state + 1]):
            weight[state, automaton.symbol[arc]] = automaton.weight[arc]
            target[state, automaton.symbol[arc]] = automaton.target[arc]
        if automaton.last[state] < symbols:
            reverse.first_arc[states] += 1
            for symbol in range(symbols):
                reverse.first_arc[target[state, symbol]] += 1
    for state in range(states + 1):
        reverse.first_arc[state + 1] += reverse.first_arc[state]
    for state in range(states):
        if automaton.last[state] == symbols:
            continue
        for symbol in range(symbols + 1):
            ends = symbol == symbols
            source = states if ends else as_int(target[state, symbol])
            reverse.first_arc[source] -= 1
            index = reverse.first_arc[source]
            reverse.symbol[index], reverse.target[index] = automaton.last[state], state
            reverse.weight[index] = automaton.end[state] if ends else weight[state, symbol]
    for symbol in range(symbols):
        reverse.end[target[automaton.start, symbol]] = weight[automaton.start, symbol]


@lean_kernel
def _best_join(
    automaton: Automaton, prefixes: Records, suffixes: Records, whole: np.uint64, buckets: Indexes
) -> tuple[int, int]:
    """The best prefix and suffix that use the whole bag between them, and that an arc joins."""
    mask = np.uint64(len(buckets) - 1)
    for index in range(1, len(suffixes)):
        bucket = (suffixes[index].hash * MIX >> np.uint64(36)) & mask
        while buckets[bucket]:
            bucket = (bucket + np.uint64(1)) & mask
        buckets[bucket] = index
    best, found = -np.inf, (NONE, NONE)
    for index in range(len(prefixes)):
        prefix = prefixes[index]
        bucket = ((whole - prefix.hash) * MIX >> np.uint64(36)) & mask
        while buckets[bucket]:
            suffix = suffixes[buckets[bucket]]
            if suffix.hash == whole - prefix.hash:
                weight, state = step(automaton, as_int(prefix.state), as_int(suffix.symbol))
                if state == suffix.state and prefix.value + weight + suffix.value > best:
                    best, found = (
                        prefix.value + weight + suffix.value,
                        (index, as_int(buckets[bucket])),
                    )
            bucket = (bucket + np.uint64(1)) & mask
    return found
