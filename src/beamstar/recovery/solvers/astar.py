"""Memory-bounded A* over a bag (Fillmore, Goldberg and Zhu 2008).

All prefixes, queued or ancestors of queued ones, live in one pool of fixed size. A prefix is freed
when its last descendant goes.

For {a, b, c}: the empty prefix is expanded into "a", "b" and "c", and the one with the highest
g + h, say "b", into "b a" and "b c". If the queue may hold three, "c" may now be dropped. Its g + h
is remembered in `dropped`: a document that scores at least that much is still proved.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.bounds.lagrangian import FutureCost, row_for
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import NONE, Float64s, Integers, Records, record_type
from beamstar.recovery.graph.bridges import block_bridges
from beamstar.recovery.graph.counters import CounterKey, draw
from beamstar.recovery.graph.space import MoveBuffer, Space, is_allowed, list_moves, new_move_buffer
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.solvers.order_statistics import kth_largest

_RULES = ("total", "normalized", "shortest")
_TOTAL, _NORMALIZED = 0, 1
_STEPS_SHOWN = 300
_WORK_PER_STATE = 2_000  # Steps for each state allowed, after which the search finishes greedily.

_NODE = record_type(
    [
        ("g", np.float64),
        ("unused_multipliers", np.float64),  # the multipliers of what is left
        ("parent", np.int32),  # or the next free node
        ("move", np.int32),
        ("state", np.int32),
        ("depth", np.int16),
        ("children", np.int16),
    ]
)
_ENTRY = record_type([("f", np.float64), ("node", np.int32), ("depth", np.int32)])
_LOGGED = record_type([("g", np.float64), ("f", np.float64), ("depth", np.int64)])
_STATS = record_type(
    [
        ("dropped", np.float64),  # no pruned prefix had a higher f
        *[(name, np.int64) for name in ("expanded", "work", "queued", "live", "fresh", "free")],
    ]
)


class _SearchTree(NamedTuple):
    nodes: Records  # [capacity]
    heap: Records  # [capacity + 1]; the last entry is scratch
    ranks: Float64s  # [capacity] scratch
    key: CounterKey  # scratch
    best_seen: Float64s  # [symbols]
    stats: Records  # [1]
    rule: int
    log: Records  # the first prefixes expanded
    logged_paths: Integers  # [len(log), length]


class AStarRun(NamedTuple):
    """What one run found."""

    paths: Integers  # [documents, length], in the order found
    best_seen: Float64s  # [symbols] the best weight with which each was queued
    dropped: float
    expanded: int
    gave_up: bool  # the work budget or a halt ended it
    log: Records
    logged_paths: Integers


def astar_run(
    space: Space, future: FutureCost, max_states: int, options: RecoveryOptions, halt: Halt
) -> AStarRun:
    """Take the first n-best documents from a queue of at most `max_states` prefixes."""
    logged = 0 if options.observer is None else _STEPS_SHOWN
    length, symbols = space.counters.length, len(space.label)
    capacity = max_states + length + 2 * symbols + 1  # One whole path and one expansion always fit.
    tree = _SearchTree(
        nodes=np.empty(capacity, _NODE),
        heap=np.empty(capacity + 1, _ENTRY),
        ranks=np.empty(capacity),
        key=space.counters.full.copy(),
        best_seen=np.full(symbols, -np.inf),
        stats=np.zeros(1, _STATS),
        rule=_RULES.index(options.prune),
        log=np.empty(logged, _LOGGED),
        logged_paths=np.empty((logged, length), np.int64),
    )
    paths = np.empty((options.n_best, length), np.int64)
    found, gave_up = _search(space, future, tree, new_move_buffer(space), max_states, paths, halt)
    dropped, expanded, *_ = tree.stats[0].item()
    return AStarRun(
        paths[:found],
        tree.best_seen,
        dropped,
        expanded,
        gave_up,
        tree.log[:expanded],
        tree.logged_paths[:expanded],
    )


@lean
def _goes_first(heap: Records, one: int, other: int) -> bool:
    if heap[one].f != heap[other].f:
        return heap[one].f > heap[other].f
    return heap[one].depth > heap[other].depth


@lean
def _sift_down(heap: Records, size: int, index: int) -> None:
    """Settle the scratch entry at or below `index`."""
    scratch = len(heap) - 1
    while 2 * index + 1 < size:
        child = 2 * index + 1
        if child + 1 < size and _goes_first(heap, child + 1, child):
            child += 1
        if not _goes_first(heap, child, scratch):
            break
        heap[index], index = heap[child], child
    heap[index] = heap[scratch]


@lean
def _push(tree: _SearchTree, f: float, depth: int) -> int:
    """Queue a new node, and return it for the caller to fill in."""
    stats, heap, scratch = tree.stats[0], tree.heap, len(tree.heap) - 1
    node = stats.free
    if node == NONE:
        node, stats.fresh = stats.fresh, stats.fresh + 1
    else:
        stats.free = tree.nodes[node].parent
    tree.nodes[node].depth, tree.nodes[node].children = depth, 0
    heap[scratch].f, heap[scratch].node, heap[scratch].depth = f, node, depth
    index = stats.queued
    while index and _goes_first(heap, scratch, (index - 1) // 2):
        heap[index], index = heap[(index - 1) // 2], (index - 1) // 2
    heap[index] = heap[scratch]
    stats.queued, stats.live = stats.queued + 1, stats.live + 1
    return node


@lean
def _release(tree: _SearchTree, node: int) -> None:
    """Free `node` if it has no children, and then each ancestor that this leaves with none."""
    stats = tree.stats[0]
    while node != NONE and tree.nodes[node].children == 0:
        parent = as_int(tree.nodes[node].parent)
        tree.nodes[node].parent, stats.free = stats.free, node
        stats.live -= 1
        if parent != NONE:
            tree.nodes[parent].children -= 1
        node = parent


@lean
def _rank(tree: _SearchTree, index: int) -> float:
    """The lowest ranks are dropped first."""
    entry = tree.heap[index]
    if tree.rule == _TOTAL:
        return entry.f
    if tree.rule == _NORMALIZED:
        return tree.nodes[entry.node].g / max(entry.depth, 1)
    return entry.depth * 1e7 + entry.f


@lean
def _prune(tree: _SearchTree, keep: int) -> None:
    """Cut the queue down to its `keep` highest ranks."""
    stats, heap = tree.stats[0], tree.heap
    for index in range(stats.queued):
        tree.ranks[index] = _rank(tree, index)
    cut, ties, kept = kth_largest(tree.ranks, stats.queued, keep), keep, 0
    for index in range(stats.queued):
        ties -= tree.ranks[index] > cut
    for index in range(stats.queued):
        rank = _rank(tree, index)
        if rank > cut or (rank == cut and ties > 0):
            ties -= rank == cut
            heap[kept] = heap[index]
            kept += 1
        else:
            stats.dropped = max(stats.dropped, heap[index].f)
            _release(tree, as_int(heap[index].node))
    stats.queued = kept
    for index in range(kept // 2 - 1, -1, -1):
        heap[len(heap) - 1] = heap[index]
        _sift_down(heap, kept, index)


@lean
def _expand(
    space: Space, future: FutureCost, tree: _SearchTree, buffer: MoveBuffer, parent: int
) -> None:
    node, key, counters = tree.nodes[parent], tree.key, space.counters
    for slot in range(len(key)):
        key[slot] = counters.full[slot]
    ancestor = parent
    while tree.nodes[ancestor].parent != NONE:
        draw(counters, key, as_int(tree.nodes[ancestor].move))
        ancestor = tree.nodes[ancestor].parent
    state, left = as_int(node.state), counters.length - node.depth
    if len(space.junctions.at):
        block_bridges(space.junctions, counters, key, state, buffer.bridges)
    ahead, beyond = row_for(future, left - 1)
    count = list_moves(space.automaton, state, future.cost, ahead, -np.inf, buffer)
    for entry in buffer.moves[:count]:
        move = as_int(entry.move)
        if is_allowed(counters, buffer, key, move, left):
            weight = entry.gain + future.cost[move] - ahead[entry.target]
            tree.best_seen[move >> 1] = max(tree.best_seen[move >> 1], weight)
            f = node.g + node.unused_multipliers + entry.gain + beyond
            child = tree.nodes[_push(tree, f, node.depth + 1)]
            child.g, child.unused_multipliers = (
                node.g + weight,
                node.unused_multipliers - future.cost[move],
            )
            child.parent, child.move, child.state = parent, move, entry.target
            node.children += 1
    tree.stats[0].expanded += 1
    tree.stats[0].work += count + node.depth


@lean
def _trace_back(tree: _SearchTree, node: int, path: Integers) -> None:
    for depth in range(tree.nodes[node].depth - 1, -1, -1):
        path[depth] = tree.nodes[node].move >> 1
        node = tree.nodes[node].parent


@lean
def _record(space: Space, tree: _SearchTree, node: int, paths: Integers, found: int) -> bool:
    """Write the document as `paths[found]`, and say whether its words are in a new order."""
    length = space.counters.length
    _trace_back(tree, node, paths[found])
    for earlier in range(found):
        same = 0
        while (
            same < length and space.label[paths[earlier, same]] == space.label[paths[found, same]]
        ):
            same += 1
        if same == length:
            return False
    return True


@lean_kernel
def _search(
    space: Space,
    future: FutureCost,
    tree: _SearchTree,
    buffer: MoveBuffer,
    limit: int,
    paths: Integers,
    halt: Halt,
) -> tuple[int, bool]:
    """Returns the number of documents found, and whether the search had to give up."""
    stats, heap, length = tree.stats[0], tree.heap, space.counters.length
    stats.dropped, stats.free = -np.inf, NONE
    root = tree.nodes[_push(tree, 0.0, as_int(0))]
    root.g, root.unused_multipliers, root.parent, root.state = (
        0.0,
        future.total,
        NONE,
        space.automaton.start,
    )
    budget = _WORK_PER_STATE * max(limit, 10_000)
    found, gave_up = as_int(0), False
    while stats.queued and found < len(paths):
        node, f = as_int(heap[0].node), heap[0].f
        stats.queued -= 1
        heap[len(heap) - 1] = heap[stats.queued]
        _sift_down(heap, stats.queued, as_int(0))
        if tree.nodes[node].depth == length:
            found += _record(space, tree, node, paths, found)
        else:
            if stats.expanded < len(tree.log):
                entry = tree.log[stats.expanded]
                entry.g, entry.f, entry.depth = tree.nodes[node].g, f, tree.nodes[node].depth
                _trace_back(tree, node, tree.logged_paths[stats.expanded])
            _expand(space, future, tree, buffer, node)
        _release(tree, node)
        if stats.work > budget or halted(halt):
            limit, gave_up = 1, True
        if stats.queued > limit or stats.live > limit + length:
            # A quarter goes at once, so that the cost of pruning is spread over many steps.
            goal = max(1, 3 * limit // 4)
            while stats.queued > goal or (stats.queued > 1 and stats.live > goal + length):
                _prune(tree, max(1, min(goal, 7 * stats.queued // 8)))
    return found, gave_up
