"""One pass of beam search over a bag, merging prefixes that have the same future.

Prefixes are ranked by g + h. A pass that drops nothing above a score for lack of room has proved
that no other document beats it, if h is admissible.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.bounds.lagrangian import Future, row_for
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import NONE, Floats, Indexes, Integers, Records
from beamstar.recovery.graph.bridges import survey
from beamstar.recovery.graph.counters import MIX, Key, draw, drawn, hash_of
from beamstar.recovery.graph.space import Menu, Space, is_allowed, list_moves, new_menu
from beamstar.recovery.solvers.order_statistics import kth_largest

_PREFIX = np.dtype(
    [
        ("value", np.float64),  # g + the prices of what is left
        ("hash", np.uint64),  # of the key
        ("state", np.uint32),
        ("length", np.uint32),
        ("before", np.uint32),  # the prefix without its last symbol
        ("symbol", np.uint32),
    ]
)
_CHILD = np.dtype(
    [
        ("f", np.float64),
        ("hash", np.uint64),  # of the key
        ("state", np.uint32),
        ("parent", np.uint32),
        ("move", np.uint32),
    ],
    align=True,
)
_TALLY = np.dtype(
    [
        ("size", np.int64),  # of the pool
        ("buckets", np.int64),  # in use; a power of two
        ("least", np.float64),  # what a child's f must beat
        ("dropped", np.float64),  # no child dropped for lack of room had a higher f
        ("expanded", np.int64),
    ]
)


class _Layer(NamedTuple):
    """The prefixes of one length. Those in one state stand together."""

    prefixes: Records
    keys: Key  # [width, slots + 1]; the last column hashes the labels, to keep n-best distinct


class _Pool(NamedTuple):
    """The children of a layer, in a hash table that merges them."""

    children: Records  # [2 * width]
    buckets: Indexes  # a child's place + 1, or 0
    scores: Floats  # [2 * width] scratch
    places: Integers  # [states] scratch, zero between uses
    tally: Records  # [1]
    width: int
    n_best: int


class BeamPass(NamedTuple):
    """What one pass found."""

    prefixes: Records  # every one that was kept, shortest first
    scores: Floats  # of the whole documents, which are the last prefixes
    dropped: float
    expanded: int
    halted: bool

    def path_to(self, place: int) -> Integers:
        """The symbols of a prefix."""
        path = np.empty(self.prefixes[place]["length"], np.int64)
        _trace_back(self.prefixes, place, path)
        return path

    def paths(self) -> Iterator[Integers]:
        """The documents' symbols, best first."""
        first = len(self.prefixes) - len(self.scores)
        return (self.path_to(first + rank) for rank in np.argsort(-self.scores, kind="stable"))


def beam_pass(
    space: Space, future: Future, width: int, n_best: int, floor: float, halt: Halt
) -> BeamPass:
    """Search with `width` prefixes a layer, discarding those whose g + h is not above `floor`."""
    pool = _Pool(
        children=np.empty(2 * width, _CHILD),
        buckets=np.empty(1 << (6 * width).bit_length(), np.uint32),
        scores=np.empty(2 * width),
        places=np.zeros(len(space.automaton.end), np.int64),
        tally=np.zeros(1, _TALLY),
        width=width,
        n_best=n_best,
    )
    prefixes = np.empty(width * space.quota.length + 1, _PREFIX)
    keys = np.empty((2, width, len(space.quota.full) + 1), np.uint64)
    first, stop = _search(space, future, floor, prefixes, keys, pool, new_menu(space), halt)
    whole = prefixes[stop if first == NONE else first : stop]
    _, _, _, dropped, expanded = pool.tally[0].item()
    scores = whole["value"] + space.automaton.end[whole["state"]]
    return BeamPass(prefixes[:stop], scores, dropped, expanded, halted=first == NONE)


@lean_kernel
def _trace_back(prefixes: Records, place: int, path: Integers) -> None:
    for depth in range(len(path) - 1, -1, -1):
        path[depth] = prefixes[place].symbol
        place = prefixes[place].before


@lean
def _bucket(pool: _Pool, key_hash: np.uint64, state: np.uint32) -> np.uint64:
    mixed = ((key_hash ^ (key_hash >> np.uint64(32))) + np.uint64(state)) * MIX
    return (mixed >> np.uint64(32)) & np.uint64(pool.tally[0].buckets - 1)


@lean
def _index(pool: _Pool) -> None:
    """Rebuild the hash table."""
    tally = pool.tally[0]
    pool.buckets[: tally.buckets] = 0
    for place in range(tally.size):
        bucket = _bucket(pool, pool.children[place].hash, pool.children[place].state)
        while pool.buckets[bucket]:
            bucket = (bucket + np.uint64(1)) & np.uint64(tally.buckets - 1)
        pool.buckets[bucket] = place + 1


@lean
def _trim(pool: _Pool) -> None:
    """Keep the best `width` children, and raise the bar to the best one dropped."""
    tally = pool.tally[0]
    for place in range(tally.size):
        pool.scores[place] = pool.children[place].f
    cut = kth_largest(pool.scores, tally.size, pool.width)
    ties = pool.width
    for place in range(tally.size):
        ties -= pool.scores[place] > cut
    kept = 0
    for place in range(tally.size):
        f = pool.children[place].f
        pool.children[kept] = pool.children[place]
        tied = f == cut and ties > 0
        ties -= tied
        kept += (f > cut) | tied
    tally.size, tally.least, tally.dropped = kept, cut, max(tally.dropped, cut)


@lean
def _spelling(space: Space, layer: _Layer, child: Any) -> np.uint64:
    mixed = (layer.keys[child.parent, -1] + np.uint64(space.label[child.move >> 1] + 1)) * MIX
    return mixed ^ (mixed >> np.uint64(29))


@lean
def _same_key(space: Space, layer: _Layer, one: Any, other: Any) -> bool:
    """Whether two children, whose hashes are equal, have the same key."""
    if len(space.quota.full) == 1:
        return True
    for slot in range(len(space.quota.full)):
        mine = layer.keys[one.parent, slot] - drawn(space.quota, as_int(one.move), slot)
        if mine != layer.keys[other.parent, slot] - drawn(space.quota, as_int(other.move), slot):
            return False
    return True


@lean
def _merge(space: Space, layer: _Layer, pool: _Pool) -> None:
    """Take in the child that stands just past the pool's end, unless `n_best` equals beat it."""
    tally = pool.tally[0]
    new = pool.children[tally.size]
    bucket = _bucket(pool, new.hash, new.state)
    equals, worst = 0, NONE
    while pool.buckets[bucket] and equals < pool.n_best:
        place = pool.buckets[bucket] - 1
        old = pool.children[place]
        if old.hash == new.hash and old.state == new.state and _same_key(space, layer, old, new):
            equals += 1
            if worst == NONE or old.f < pool.children[worst].f:
                worst = place
            if pool.n_best > 1 and _spelling(space, layer, old) == _spelling(space, layer, new):
                equals, worst = pool.n_best, place
        bucket = (bucket + np.uint64(1)) & np.uint64(tally.buckets - 1)
    if equals == pool.n_best:
        if new.f > pool.children[worst].f:
            pool.children[worst] = new
        return
    tally.size += 1
    pool.buckets[bucket] = tally.size
    if tally.size == len(pool.children):
        _trim(pool)
        _index(pool)
    elif 3 * tally.size > tally.buckets:
        tally.buckets *= 2
        _index(pool)


@lean
def _sort_options(options: Records, listed: int) -> None:
    """Shell sort, best gain first."""
    gap = 1
    while 9 * gap < listed:
        gap = 3 * gap + 1
    while gap:
        for place in range(gap, listed):
            gain, move, target = options[place].gain, options[place].move, options[place].target
            while place >= gap and options[place - gap].gain < gain:
                options[place] = options[place - gap]
                place -= gap
            options[place].gain, options[place].move, options[place].target = gain, move, target
        gap //= 3


@lean
def _expand_state(
    space: Space, future: Future, layer: _Layer, first: int, pool: _Pool, menu: Menu, left: int
) -> int:
    """Expand the prefixes from `first` that share its state, and return where they stop."""
    tally, state = pool.tally[0], as_int(layer.prefixes[first].state)
    stop, best = first, -np.inf
    while stop < len(layer.prefixes) and layer.prefixes[stop].state == state:
        best = max(best, layer.prefixes[stop].value)
        stop += 1
    ahead, beyond = row_for(future, left - 1)
    least = tally.least - best - beyond
    listed = list_moves(space.automaton, state, future.cost, ahead, least, menu)
    ranked = stop - first >= 8
    if ranked:
        _sort_options(menu.options, listed)
    for parent in range(first, stop):
        prefix, key = layer.prefixes[parent], layer.keys[parent]
        value = prefix.value + beyond
        if listed and len(space.junctions.at):
            survey(space.junctions, space.quota, key, state, menu.survey)
        for place in range(listed):
            option = menu.options[place]
            f = value + option.gain
            if f <= tally.least:
                if ranked:
                    break
            elif is_allowed(space.quota, menu, key, as_int(option.move), left):
                child = pool.children[tally.size]
                child.f, child.hash = f, prefix.hash + hash_of(space.quota, as_int(option.move))
                child.state, child.parent, child.move = option.target, parent, option.move
                _merge(space, layer, pool)
    tally.expanded += stop - first
    return stop


@lean
def _promote(
    space: Space, future: Future, left: int, pool: _Pool, old: _Layer, new: _Layer, offset: int
) -> None:
    """Make the pool the next layer, grouped by state. `old` starts at prefix number `offset`."""
    size, places = pool.tally[0].size, pool.places
    for child in pool.children[:size]:
        places[child.state] -= 1  # Negative: a count. Positive: the next free place, plus 1.
    ahead, beyond = row_for(future, left)
    free = 0
    for child in pool.children[:size]:
        if places[child.state] < 0:
            places[child.state], free = free + 1, free - places[child.state]
        place = places[child.state] - 1
        places[child.state] += 1
        prefix = new.prefixes[place]
        prefix.value = child.f - ahead[child.state] - beyond
        prefix.hash, prefix.state, prefix.length = (
            child.hash,
            child.state,
            space.quota.length - left,
        )
        prefix.before, prefix.symbol = offset + child.parent, child.move >> 1
        for slot in range(len(space.quota.full)):
            new.keys[place, slot] = old.keys[child.parent, slot]
        draw(space.quota, new.keys[place], as_int(child.move))
        if pool.n_best > 1:
            new.keys[place, -1] = _spelling(space, old, child)
    for child in pool.children[:size]:
        places[child.state] = 0


@lean_kernel
def _search(
    space: Space,
    future: Future,
    floor: float,
    prefixes: Records,
    keys: Key,
    pool: _Pool,
    menu: Menu,
    halt: Halt,
) -> tuple[int, int]:
    """Returns where the last layer starts among `prefixes` (NONE after a halt), and stops."""
    empty, tally = prefixes[0], pool.tally[0]
    empty.value, empty.hash, empty.length, empty.state = future.total, 0, 0, space.automaton.start
    keys[0, 0, -1] = 0
    for slot in range(len(space.quota.full)):
        keys[0, 0, slot] = space.quota.full[slot]
    tally.dropped, first, stop = -np.inf, as_int(0), 1
    for depth in range(space.quota.length):
        layer, left = _Layer(prefixes[first:stop], keys[depth % 2]), space.quota.length - depth
        tally.size, tally.least, tally.buckets = 0, floor, 8
        while tally.buckets < min(8 * (stop - first), len(pool.buckets)):
            tally.buckets *= 2
        _index(pool)
        done = as_int(0)
        while done < stop - first:
            if halted(halt):
                return NONE, stop
            done = _expand_state(space, future, layer, done, pool, menu, left)
        if tally.size > pool.width:
            _trim(pool)
        following = _Layer(prefixes[stop:], keys[1 - depth % 2])
        _promote(space, future, left - 1, pool, layer, following, first)
        first, stop = stop, stop + tally.size
    return first, stop
