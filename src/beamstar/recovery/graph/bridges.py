"""Keep a walk over word pairs out of dead ends (Fleury's rule).

The pairs of "the cat saw the dog" leave "the" by two segments: "cat saw the" and "dog". Nothing
leads back from "dog", so taking it first would strand the other. It is a bridge, and is blocked
while another segment is left.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import lean
from beamstar.recovery.graph.automaton import NONE, Booleans, Integers
from beamstar.recovery.graph.counters import CounterKey, Counters, has_left


class Junctions(NamedTuple):
    """The graph whose edges are segments: runs of pairs with no choice inside. Empty for words."""

    at: Integers  # [states] the junction where a state stands, or NONE where any move is safe
    first_out: Integers  # [junctions + 1] segments are sorted by their tail
    tail: Integers  # [segments]
    head: Integers  # [segments] NONE for a way out that must wait until nothing else is left
    counter: Integers  # [segments] that of the segment's first pair
    first_in: Integers  # [junctions + 1]
    incoming: Integers  # segments, sorted by their head


NO_JUNCTIONS = Junctions(*np.zeros((7, 0), np.int64))


class BridgeScan(NamedTuple):
    """What `block_bridges` finds, and its scratch."""

    blocked: Booleans  # [counters]
    reaches: Booleans  # [junctions]
    queue: Integers  # [junctions]


def new_bridge_scan(counters: Counters, junctions: Junctions) -> BridgeScan:
    """A scan that blocks nothing."""
    size = len(junctions.first_out)
    return BridgeScan(
        np.zeros(len(counters.counts), bool), np.zeros(size, bool), np.empty(size, np.int64)
    )


@lean
def block_bridges(
    junctions: Junctions, counters: Counters, key: CounterKey, state: int, scan: BridgeScan
) -> None:
    """Block each segment from `state` that has no way back, while another is left."""
    here = junctions.at[state]
    if here == NONE:
        return
    first, stop = junctions.first_out[here], junctions.first_out[here + 1]
    unused = 0
    for segment in range(first, stop):
        scan.blocked[junctions.counter[segment]] = False
        unused += has_left(counters, key, junctions.counter[segment])
    if unused < 2:
        return
    scan.queue[0], scan.reaches[here] = here, True
    done, size = 0, 1
    while done < size:
        junction = scan.queue[done]
        done += 1
        for index in range(junctions.first_in[junction], junctions.first_in[junction + 1]):
            segment = junctions.incoming[index]
            tail = junctions.tail[segment]
            if not scan.reaches[tail] and has_left(counters, key, junctions.counter[segment]):
                scan.queue[size], scan.reaches[tail] = tail, True
                size += 1
    segments_left = 0
    for segment in range(first, stop):
        if junctions.head[segment] != NONE:
            segments_left += has_left(counters, key, junctions.counter[segment])
    for segment in range(first, stop):
        head = junctions.head[segment]
        blocked = head == NONE or (segments_left > 1 and not scan.reaches[head])
        scan.blocked[junctions.counter[segment]] = blocked
    for index in range(size):
        scan.reaches[scan.queue[index]] = False
