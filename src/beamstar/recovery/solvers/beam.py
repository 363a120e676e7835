"""One pass of beam search over a bag, merging prefixes that have the same future.

Prefixes are ranked by g + h. A pass that prunes nothing above a score has proved
that no other document beats it, if h is admissible.

For the bag {a, b, c, d} and a bigram model, "a b c" and "b a c" have both used {a, b, c} and both
end in "c". Whatever follows scores the same after either, so only the better one is kept
(hypothesis recombination). The children of a layer go into a hash table keyed by their counters
and automaton state. When it holds twice the width, it is pruned to the width.
"""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.bounds.lagrangian import FutureCost, row_for
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import (
    NONE,
    Float64s,
    Indexes,
    Integers,
    Records,
    record_type,
)
from beamstar.recovery.graph.bridges import block_bridges
from beamstar.recovery.graph.counters import MIX, CounterKey, draw, drawn, hash_of
from beamstar.recovery.graph.space import MoveBuffer, Space, is_allowed, list_moves, new_move_buffer
from beamstar.recovery.solvers.order_statistics import kth_largest

_PREFIX = record_type(
    [
        ("value", np.float64),  # g + the multipliers of what is left
        ("hash", np.uint64),  # of the key
        ("state", np.uint32),
        ("length", np.uint32),
        ("before", np.uint32),  # the prefix without its last symbol
        ("symbol", np.uint32),
    ]
)
_CHILD = record_type(
    [
        ("f", np.float64),
        ("hash", np.uint64),  # of the key
        ("state", np.uint32),
        ("parent", np.uint32),
        ("move", np.uint32),
    ],
    align=True,
)
_STATS = record_type(
    [
        ("pooled", np.int64),  # children in the pool
        ("buckets", np.int64),  # in use; a power of two
        ("least", np.float64),  # what a child's f must beat
        ("dropped", np.float64),  # no pruned child had a higher f
        ("expanded", np.int64),
    ]
)


class _Child(Protocol):
    """A record of `_CHILD`, as a kernel reads it."""

    parent: int
    move: int


class _BeamLayer(NamedTuple):
    """The prefixes of one length. Those in one state stand together."""

    prefixes: Records
    keys: (
        CounterKey  # [width, slots + 1]; the last column hashes the labels, to keep n-best distinct
    )


class _ChildPool(NamedTuple):
    """The children of a layer, in a hash table that merges them."""

    children: Records  # [2 * width]
    buckets: Indexes  # a child's place + 1, or 0
    scores: Float64s  # [2 * width] scratch
    state_offsets: Integers  # [states] scratch, zero between uses
    stats: Records  # [1]
    width: int
    n_best: int


class BeamPass(NamedTuple):
    """What one pass found."""

    prefixes: Records  # every one that was kept, shortest first
    scores: Float64s  # of the whole documents, which are the last prefixes
    dropped: float
    expanded: int
    halted: bool

    def path_to(self, index: int) -> Integers:
        """The symbols of a prefix."""
        path = np.empty(self.prefixes[index]["length"], np.int64)
        _trace_back(self.prefixes, index, path)
        return path

    def paths(self) -> Iterator[Integers]:
        """The documents' symbols, best first."""
        first = len(self.prefixes) - len(self.scores)
        return (self.path_to(first + rank) for rank in np.argsort(-self.scores, kind="stable"))


def beam_pass(
    space: Space, future: FutureCost, width: int, n_best: int, floor: float, halt: Halt
) -> BeamPass:
    """Search with `width` prefixes a layer, discarding those whose g + h is not above `floor`."""
    pool = _ChildPool(
        children=np.empty(2 * width, _CHILD),
        buckets=np.empty(1 << (6 * width).bit_length(), np.uint32),
        scores=np.empty(2 * width),
        state_offsets=np.zeros(len(space.automaton.end), np.int64),
        stats=np.zeros(1, _STATS),
        width=width,
        n_best=n_best,
    )
    prefixes = np.empty(width * space.counters.length + 1, _PREFIX)
    keys = np.empty((2, width, len(space.counters.full) + 1), np.uint64)
    first, stop = _search(space, future, floor, prefixes, keys, pool, new_move_buffer(space), halt)
    whole = prefixes[stop if first == NONE else first : stop]
    _, _, _, dropped, expanded = pool.stats[0].item()
    scores = whole["value"] + space.automaton.end[whole["state"]]
    return BeamPass(prefixes[:stop], scores, dropped, expanded, halted=first == NONE)


@lean_kernel
def _trace_back(prefixes: Records, index: int, path: Integers) -> None:
    for depth in range(len(path) - 1, -1, -1):
        path[depth] = prefixes[index].symbol
        index = prefixes[index].before


@lean
def _bucket(pool: _ChildPool, key_hash: np.uint64, state: np.uint32) -> np.uint64:
    mixed = ((key_hash ^ (key_hash >> np.uint64(32))) + np.uint64(state)) * MIX
    return (mixed >> np.uint64(32)) & np.uint64(pool.stats[0].buckets - 1)


@lean
def _rehash(pool: _ChildPool) -> None:
    """Rebuild the hash table."""
    stats = pool.stats[0]
    pool.buckets[: stats.buckets] = 0
    for index in range(stats.pooled):
        bucket = _bucket(pool, pool.children[index].hash, pool.children[index].state)
        while pool.buckets[bucket]:
            bucket = (bucket + np.uint64(1)) & np.uint64(stats.buckets - 1)
        pool.buckets[bucket] = index + 1


@lean
def _prune(pool: _ChildPool) -> None:
    """Keep the best `width` children, and raise the threshold to the best one pruned."""
    stats = pool.stats[0]
    for index in range(stats.pooled):
        pool.scores[index] = pool.children[index].f
    cut = kth_largest(pool.scores, stats.pooled, pool.width)
    ties = pool.width
    for index in range(stats.pooled):
        ties -= pool.scores[index] > cut
    kept = 0
    for index in range(stats.pooled):
        f = pool.children[index].f
        pool.children[kept] = pool.children[index]
        tied = f == cut and ties > 0
        ties -= tied
        kept += (f > cut) | tied
    stats.pooled, stats.least, stats.dropped = kept, cut, max(stats.dropped, cut)


@lean
def _label_hash(space: Space, layer: _BeamLayer, child: _Child) -> np.uint64:
    mixed = (layer.keys[child.parent, -1] + np.uint64(space.label[child.move >> 1] + 1)) * MIX
    return mixed ^ (mixed >> np.uint64(29))


@lean
def _same_key(space: Space, layer: _BeamLayer, one: _Child, other: _Child) -> bool:
    """Whether two children, whose hashes are equal, have the same key."""
    if len(space.counters.full) == 1:
        return True
    for slot in range(len(space.counters.full)):
        mine = layer.keys[one.parent, slot] - drawn(space.counters, as_int(one.move), slot)
        if mine != layer.keys[other.parent, slot] - drawn(space.counters, as_int(other.move), slot):
            return False
    return True


@lean
def _merge(space: Space, layer: _BeamLayer, pool: _ChildPool) -> None:
    """Take in the child that stands just past the pool's end, unless `n_best` equals beat it."""
    stats = pool.stats[0]
    new = pool.children[stats.pooled]
    bucket = _bucket(pool, new.hash, new.state)
    equals, worst = 0, NONE
    while pool.buckets[bucket] and equals < pool.n_best:
        index = pool.buckets[bucket] - 1
        old = pool.children[index]
        if old.hash == new.hash and old.state == new.state and _same_key(space, layer, old, new):
            equals += 1
            if worst == NONE or old.f < pool.children[worst].f:
                worst = index
            if pool.n_best > 1 and _label_hash(space, layer, old) == _label_hash(space, layer, new):
                equals, worst = pool.n_best, index
        bucket = (bucket + np.uint64(1)) & np.uint64(stats.buckets - 1)
    if equals == pool.n_best:
        if new.f > pool.children[worst].f:
            pool.children[worst] = new
        return
    stats.pooled += 1
    pool.buckets[bucket] = stats.pooled
    if stats.pooled == len(pool.children):
        _prune(pool)
        _rehash(pool)
    elif 3 * stats.pooled > stats.buckets:
        stats.buckets *= 2
        _rehash(pool)


@lean
def _sort_moves(moves: Records, count: int) -> None:
    """Shell sort, best gain first."""
    gap = 1
    while 9 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for index in range(gap, count):
            gain, move, target = moves[index].gain, moves[index].move, moves[index].target
            while index >= gap and moves[index - gap].gain < gain:
                moves[index] = moves[index - gap]
                index -= gap
            moves[index].gain, moves[index].move, moves[index].target = gain, move, target
        gap //= 3


@lean
def _expand_state(
    space: Space,
    future: FutureCost,
    layer: _BeamLayer,
    first: int,
    pool: _ChildPool,
    buffer: MoveBuffer,
    left: int,
) -> int:
    """Expand the prefixes from `first` that share its state, and return where they stop."""
    stats, state = pool.stats[0], as_int(layer.prefixes[first].state)
    stop, best = first, -np.inf
    while stop < len(layer.prefixes) and layer.prefixes[stop].state == state:
        best = max(best, layer.prefixes[stop].value)
        stop += 1
    ahead, beyond = row_for(future, left - 1)
    least = stats.least - best - beyond
    count = list_moves(space.automaton, state, future.cost, ahead, least, buffer)
    ranked = stop - first >= 8
    if ranked:
        _sort_moves(buffer.moves, count)
    for parent in range(first, stop):
        prefix, key = layer.prefixes[parent], layer.keys[parent]
        value = prefix.value + beyond
        if count and len(space.junctions.at):
            block_bridges(space.junctions, space.counters, key, state, buffer.bridges)
        for index in range(count):
            entry = buffer.moves[index]
            f = value + entry.gain
            if f <= stats.least:
                if ranked:
                    break
            elif is_allowed(space.counters, buffer, key, as_int(entry.move), left):
                child = pool.children[stats.pooled]
                child.f, child.hash = f, prefix.hash + hash_of(space.counters, as_int(entry.move))
                child.state, child.parent, child.move = entry.target, parent, entry.move
                _merge(space, layer, pool)
    stats.expanded += stop - first
    return stop


@lean
def _next_layer(
    space: Space,
    future: FutureCost,
    left: int,
    pool: _ChildPool,
    old: _BeamLayer,
    new: _BeamLayer,
    offset: int,
) -> None:
    """Make the pool the next layer, grouped by state. `old` starts at prefix number `offset`."""
    size, state_offsets = pool.stats[0].pooled, pool.state_offsets
    for child in pool.children[:size]:
        state_offsets[child.state] -= 1  # Negative: a count. Positive: the next free place, plus 1.
    ahead, beyond = row_for(future, left)
    free = 0
    for child in pool.children[:size]:
        if state_offsets[child.state] < 0:
            state_offsets[child.state], free = free + 1, free - state_offsets[child.state]
        index = state_offsets[child.state] - 1
        state_offsets[child.state] += 1
        prefix = new.prefixes[index]
        prefix.value = child.f - ahead[child.state] - beyond
        prefix.hash, prefix.state, prefix.length = (
            child.hash,
            child.state,
            space.counters.length - left,
        )
        prefix.before, prefix.symbol = offset + child.parent, child.move >> 1
        for slot in range(len(space.counters.full)):
            new.keys[index, slot] = old.keys[child.parent, slot]
        draw(space.counters, new.keys[index], as_int(child.move))
        if pool.n_best > 1:
            new.keys[index, -1] = _label_hash(space, old, child)
    for child in pool.children[:size]:
        state_offsets[child.state] = 0


@lean_kernel
def _search(
    space: Space,
    future: FutureCost,
    floor: float,
    prefixes: Records,
    keys: CounterKey,
    pool: _ChildPool,
    buffer: MoveBuffer,
    halt: Halt,
) -> tuple[int, int]:
    """Returns where the last layer starts among `prefixes` (NONE after a halt), and stops."""
    empty, stats = prefixes[0], pool.stats[0]
    empty.value, empty.hash, empty.length, empty.state = future.total, 0, 0, space.automaton.start
    keys[0, 0, -1] = 0
    for slot in range(len(space.counters.full)):
        keys[0, 0, slot] = space.counters.full[slot]
    stats.dropped, first, stop = -np.inf, as_int(0), 1
    for depth in range(space.counters.length):
        layer, left = (
            _BeamLayer(prefixes[first:stop], keys[depth % 2]),
            space.counters.length - depth,
        )
        stats.pooled, stats.least, stats.buckets = 0, floor, 8
        while stats.buckets < min(8 * (stop - first), len(pool.buckets)):
            stats.buckets *= 2
        _rehash(pool)
        done = as_int(0)
        while done < stop - first:
            if halted(halt):
                return NONE, stop
            done = _expand_state(space, future, layer, done, pool, buffer, left)
        if stats.pooled > pool.width:
            _prune(pool)
        following = _BeamLayer(prefixes[stop:], keys[1 - depth % 2])
        _next_layer(space, future, left - 1, pool, layer, following, first)
        first, stop = stop, stop + stats.pooled
    return first, stop
