"""Keep a walk over word pairs out of dead ends (Fleury's rule)."""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import lean
from beamstar.recovery.graph.automaton import NONE, Flags, Integers
from beamstar.recovery.graph.counters import Key, Quota, has_left


class Junctions(NamedTuple):
    """The graph whose edges are sticks: runs of pairs with no choice inside. Empty for words."""

    at: Integers  # [states] the junction where a state stands, or NONE where any move is safe
    first_out: Integers  # [junctions + 1] sticks are sorted by their tail
    tail: Integers  # [sticks]
    head: Integers  # [sticks] NONE for a way out that must wait until nothing else is left
    counter: Integers  # [sticks] that of the stick's first pair
    first_in: Integers  # [junctions + 1]
    incoming: Integers  # sticks, sorted by their head


NO_JUNCTIONS = Junctions(*np.zeros((7, 0), np.int64))


class Survey(NamedTuple):
    """What `survey` finds, and its scratch."""

    barred: Flags  # [counters]
    reaches: Flags  # [junctions]
    queue: Integers  # [junctions]


def new_survey(quota: Quota, junctions: Junctions) -> Survey:
    """A survey that bars nothing."""
    size = len(junctions.first_out)
    return Survey(np.zeros(len(quota.counts), bool), np.zeros(size, bool), np.empty(size, np.int64))


@lean
def survey(junctions: Junctions, quota: Quota, key: Key, state: int, found: Survey) -> None:
    """Bar each stick from `state` that would strand others: one with no way back must go last."""
    here = junctions.at[state]
    if here == NONE:
        return
    first, stop = junctions.first_out[here], junctions.first_out[here + 1]
    unsure = 0
    for stick in range(first, stop):
        found.barred[junctions.counter[stick]] = False
        unsure += has_left(quota, key, junctions.counter[stick])
    if unsure < 2:
        return
    found.queue[0], found.reaches[here] = here, True
    done, size = 0, 1
    while done < size:
        junction = found.queue[done]
        done += 1
        for place in range(junctions.first_in[junction], junctions.first_in[junction + 1]):
            stick = junctions.incoming[place]
            tail = junctions.tail[stick]
            if not found.reaches[tail] and has_left(quota, key, junctions.counter[stick]):
                found.queue[size], found.reaches[tail] = tail, True
                size += 1
    sticks_left = 0
    for stick in range(first, stop):
        if junctions.head[stick] != NONE:
            sticks_left += has_left(quota, key, junctions.counter[stick])
    for stick in range(first, stop):
        head = junctions.head[stick]
        barred = head == NONE or (sticks_left > 1 and not found.reaches[head])
        found.barred[junctions.counter[stick]] = barred
    for place in range(size):
        found.reaches[found.queue[place]] = False
