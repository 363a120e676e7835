"""Memory-bounded A* over a bag (Fillmore, Goldberg and Zhu 2008).

All prefixes, queued or ancestors of queued ones, live in one pool of fixed size. A prefix is freed
when its last descendant goes.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.bounds.lagrangian import Future, row_for
from beamstar.recovery.cancellation import Halt, halted
from beamstar.recovery.graph.automaton import NONE, Floats, Integers, Records
from beamstar.recovery.graph.bridges import survey
from beamstar.recovery.graph.counters import Key, draw
from beamstar.recovery.graph.space import Menu, Space, is_allowed, list_moves, new_menu
from beamstar.recovery.options import RecoveryOptions
from beamstar.recovery.solvers.order_statistics import kth_largest

_RULES = ("total", "normalized", "shortest")
_TOTAL, _NORMALIZED = 0, 1
_STEPS_SHOWN = 300
_WORK_A_STATE = 2_000  # Past this many steps for each state allowed, the search dives greedily.

_NODE = np.dtype(
    [
        ("g", np.float64),
        ("owed", np.float64),  # the prices of what is left
        ("parent", np.int32),  # or the next free node
        ("move", np.int32),
        ("state", np.int32),
        ("depth", np.int16),
        ("children", np.int16),
    ]
)
_ENTRY = np.dtype([("f", np.float64), ("node", np.int32), ("depth", np.int32)])
_LOGGED = np.dtype([("g", np.float64), ("f", np.float64), ("depth", np.int64)])
_TALLY = np.dtype(
    [
        ("dropped", np.float64),  # no prefix dropped for lack of room had a higher f
        *[(name, np.int64) for name in ("expanded", "work", "queued", "live", "fresh", "free")],
    ]
)


class _Tree(NamedTuple):
    nodes: Records  # [room]
    heap: Records  # [room + 1]; the last entry is scratch
    ranks: Floats  # [room] scratch
    key: Key  # scratch
    met: Floats  # [symbols]
    tally: Records  # [1]
    rule: int
    log: Records  # the first prefixes expanded
    logged_paths: Integers  # [len(log), length]


class AStarRun(NamedTuple):
    """What one run found."""

    paths: Integers  # [documents, length], in the order found
    met: Floats  # [symbols] the best weight with which each was queued
    dropped: float
    expanded: int
    gave_up: bool  # the work budget or a halt ended it
    log: Records
    logged_paths: Integers


def astar_run(
    space: Space, future: Future, max_states: int, options: RecoveryOptions, halt: Halt
) -> AStarRun:
    """Take the first n-best documents from a queue of at most `max_states` prefixes."""
    logged = 0 if options.observer is None else _STEPS_SHOWN
    length, symbols = space.quota.length, len(space.label)
    room = max_states + length + 2 * symbols + 1  # One whole path and one expansion always fit.
    tree = _Tree(
        nodes=np.empty(room, _NODE),
        heap=np.empty(room + 1, _ENTRY),
        ranks=np.empty(room),
        key=space.quota.full.copy(),
        met=np.full(symbols, -np.inf),
        tally=np.zeros(1, _TALLY),
        rule=_RULES.index(options.prune),
        log=np.empty(logged, _LOGGED),
        logged_paths=np.empty((logged, length), np.int64),
    )
    paths = np.empty((options.n_best, length), np.int64)
    found, gave_up = _search(space, future, tree, new_menu(space), max_states, paths, halt)
    dropped, expanded, *_ = tree.tally[0].item()
    return AStarRun(
        paths[:found],
        tree.met,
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
def _sink(heap: Records, size: int, place: int) -> None:
    """Settle the scratch entry at or below `place`."""
    held = len(heap) - 1
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _goes_first(heap, child + 1, child):
            child += 1
        if not _goes_first(heap, child, held):
            break
        heap[place], place = heap[child], child
    heap[place] = heap[held]


@lean
def _push(tree: _Tree, f: float, depth: int) -> int:
    """Queue a new node, and return it for the caller to fill in."""
    tally, heap, held = tree.tally[0], tree.heap, len(tree.heap) - 1
    node = tally.free
    if node == NONE:
        node, tally.fresh = tally.fresh, tally.fresh + 1
    else:
        tally.free = tree.nodes[node].parent
    tree.nodes[node].depth, tree.nodes[node].children = depth, 0
    heap[held].f, heap[held].node, heap[held].depth = f, node, depth
    place = tally.queued
    while place and _goes_first(heap, held, (place - 1) // 2):
        heap[place], place = heap[(place - 1) // 2], (place - 1) // 2
    heap[place] = heap[held]
    tally.queued, tally.live = tally.queued + 1, tally.live + 1
    return node


@lean
def _release(tree: _Tree, node: int) -> None:
    """Free `node` if it has no children, and then each ancestor that this leaves with none."""
    tally = tree.tally[0]
    while node != NONE and tree.nodes[node].children == 0:
        parent = as_int(tree.nodes[node].parent)
        tree.nodes[node].parent, tally.free = tally.free, node
        tally.live -= 1
        if parent != NONE:
            tree.nodes[parent].children -= 1
        node = parent


@lean
def _rank(tree: _Tree, place: int) -> float:
    """The lowest ranks are dropped first."""
    entry = tree.heap[place]
    if tree.rule == _TOTAL:
        return entry.f
    if tree.rule == _NORMALIZED:
        return tree.nodes[entry.node].g / max(entry.depth, 1)
    return entry.depth * 1e7 + entry.f


@lean
def _prune(tree: _Tree, keep: int) -> None:
    """Cut the queue down to its `keep` highest ranks."""
    tally, heap = tree.tally[0], tree.heap
    for place in range(tally.queued):
        tree.ranks[place] = _rank(tree, place)
    cut, ties, kept = kth_largest(tree.ranks, tally.queued, keep), keep, 0
    for place in range(tally.queued):
        ties -= tree.ranks[place] > cut
    for place in range(tally.queued):
        rank = _rank(tree, place)
        if rank > cut or (rank == cut and ties > 0):
            ties -= rank == cut
            heap[kept] = heap[place]
            kept += 1
        else:
            tally.dropped = max(tally.dropped, heap[place].f)
            _release(tree, as_int(heap[place].node))
    tally.queued = kept
    for place in range(kept // 2 - 1, -1, -1):
        heap[len(heap) - 1] = heap[place]
        _sink(heap, kept, place)


@lean
def _expand(space: Space, future: Future, tree: _Tree, menu: Menu, parent: int) -> None:
    node, key, quota = tree.nodes[parent], tree.key, space.quota
    for slot in range(len(key)):
        key[slot] = quota.full[slot]
    ancestor = parent
    while tree.nodes[ancestor].parent != NONE:
        draw(quota, key, as_int(tree.nodes[ancestor].move))
        ancestor = tree.nodes[ancestor].parent
    state, left = as_int(node.state), quota.length - node.depth
    if len(space.junctions.at):
        survey(space.junctions, quota, key, state, menu.survey)
    ahead, beyond = row_for(future, left - 1)
    listed = list_moves(space.automaton, state, future.cost, ahead, -np.inf, menu)
    for option in menu.options[:listed]:
        move = as_int(option.move)
        if is_allowed(quota, menu, key, move, left):
            weight = option.gain + future.cost[move] - ahead[option.target]
            tree.met[move >> 1] = max(tree.met[move >> 1], weight)
            f = node.g + node.owed + option.gain + beyond
            child = tree.nodes[_push(tree, f, node.depth + 1)]
            child.g, child.owed = node.g + weight, node.owed - future.cost[move]
            child.parent, child.move, child.state = parent, move, option.target
            node.children += 1
    tree.tally[0].expanded += 1
    tree.tally[0].work += listed + node.depth


@lean
def _trace_back(tree: _Tree, node: int, path: Integers) -> None:
    for depth in range(tree.nodes[node].depth - 1, -1, -1):
        path[depth] = tree.nodes[node].move >> 1
        node = tree.nodes[node].parent


@lean
def _record(space: Space, tree: _Tree, node: int, paths: Integers, found: int) -> bool:
    """Write the document as `paths[found]`, and say whether its words are in a new order."""
    length = space.quota.length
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
    space: Space, future: Future, tree: _Tree, menu: Menu, limit: int, paths: Integers, halt: Halt
) -> tuple[int, bool]:
    """Returns the number of documents found, and whether the search had to give up."""
    tally, heap, length = tree.tally[0], tree.heap, space.quota.length
    tally.dropped, tally.free = -np.inf, NONE
    root = tree.nodes[_push(tree, 0.0, as_int(0))]
    root.g, root.owed, root.parent, root.state = 0.0, future.total, NONE, space.automaton.start
    budget = _WORK_A_STATE * max(limit, 10_000)
    found, gave_up = as_int(0), False
    while tally.queued and found < len(paths):
        node, f = as_int(heap[0].node), heap[0].f
        tally.queued -= 1
        heap[len(heap) - 1] = heap[tally.queued]
        _sink(heap, tally.queued, as_int(0))
        if tree.nodes[node].depth == length:
            found += _record(space, tree, node, paths, found)
        else:
            if tally.expanded < len(tree.log):
                entry = tree.log[tally.expanded]
                entry.g, entry.f, entry.depth = tree.nodes[node].g, f, tree.nodes[node].depth
                _trace_back(tree, node, tree.logged_paths[tally.expanded])
            _expand(space, future, tree, menu, node)
        _release(tree, node)
        if tally.work > budget or halted(halt):
            limit, gave_up = 1, True
        if tally.queued > limit or tally.live > limit + length:
            # A quarter goes at once, so that the cost of pruning is spread over many steps.
            goal = max(1, 3 * limit // 4)
            while tally.queued > goal or (tally.queued > 1 and tally.live > goal + length):
                _prune(tree, max(1, min(goal, 7 * tally.queued // 8)))
    return found, gave_up
