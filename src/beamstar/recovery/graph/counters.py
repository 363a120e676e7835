"""What a document must use up: counters, and the moves that draw on them.

A counter is a word of the bag with its number of copies. Two more are always there: `BREAKS`
counts sentence ends, where their number is known, and `SPARE` counts the places that the index
leaves open, for stop words or repeats. The counters of a prefix are packed into a key of 64-bit
words, which two prefixes share exactly when they have the same left to do.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.graph.automaton import NONE, Flags, Integers, Records

BREAKS, SPARE, FIRST_WORD = 0, 1, 2
Key = NDArray[np.uint64]

_COUNTER = np.dtype(
    [("slot", np.int64), ("mask", np.uint64), ("unit", np.uint64), ("hash", np.uint64)]
)
MIX = np.uint64(0x9E3779B97F4A7C15)


class Quota(NamedTuple):
    """Move `2 * symbol` draws on the symbol's own counter, and `2 * symbol + 1` on `SPARE`.

    The second is open only once the own counter is empty, so a sequence has one list of moves.
    """

    length: int
    counts: Integers  # [counters]
    own: Integers  # [symbols] a counter, or NONE
    spare: Flags  # [symbols] may fill a spare place
    closes: Flags  # [symbols] also draws on BREAKS
    fields: Records  # [counters] where each stands in a key
    full: Key  # the key of the empty prefix


def make_quota(
    count: Integers, own: Integers, spare: Flags | None = None, closes: Flags | None = None
) -> Quota:
    """Lay out the key. `count` starts with the numbers of `BREAKS` and `SPARE`."""
    never = np.zeros(len(own), np.bool_)
    fields = np.empty(len(count), _COUNTER)
    full = np.zeros(len(count), np.uint64)
    slots = _lay_out(count, fields, full)
    return Quota(
        length=int(count[SPARE:].sum()),
        counts=count,
        own=own,
        spare=spare if spare is not None and count[SPARE] else never,
        closes=closes if closes is not None and count[BREAKS] else never,
        fields=fields,
        full=full[:slots],
    )


@lean_kernel
def _lay_out(count: Integers, fields: Records, full: Key) -> int:
    slot, shift, factor = 0, 0, MIX
    for counter in range(len(count)):
        bits = 0
        while count[counter] >> bits:
            bits += 1
        if shift + max(bits, 1) > 64:
            slot, shift = slot + 1, 0
            factor = ((factor ^ (factor >> np.uint64(29))) * MIX) | np.uint64(1)
        field = fields[counter]
        field.slot, field.unit = slot, np.uint64(1) << np.uint64(shift)
        field.mask = field.unit * np.uint64((1 << bits) - 1)
        field.hash = field.unit * factor  # An odd factor: keys of one slot never collide.
        full[slot] += field.unit * np.uint64(count[counter])
        shift += bits
    return slot + 1


@lean
def counter_of(quota: Quota, move: int) -> int:
    """The counter that `move` draws on."""
    return SPARE if move & 1 else quota.own[move >> 1]


@lean
def has_left(quota: Quota, key: Key, counter: int) -> bool:
    """Whether `counter` is above zero in `key`."""
    field = quota.fields[counter]
    return key[field.slot] & field.mask != 0


@lean
def is_open(quota: Quota, key: Key, move: int, left: int) -> bool:
    """Whether a prefix with `left` places to fill can make `move`, and then still be finished."""
    own = quota.own[move >> 1]
    if move & 1:
        if not has_left(quota, key, SPARE) or (own != NONE and has_left(quota, key, own)):
            return False
    elif not has_left(quota, key, own):
        return False
    if quota.counts[BREAKS] == 0:
        return True
    breaks = as_int(key[0] & quota.fields[BREAKS].mask)
    if quota.closes[move >> 1]:
        return breaks > 1 or left == 1
    return breaks < left


@lean
def drawn(quota: Quota, move: int, slot: int) -> np.uint64:
    """What `move` takes from one slot of a key."""
    field = quota.fields[counter_of(quota, move)]
    taken = field.unit if field.slot == slot else np.uint64(0)
    return taken + np.uint64(slot == 0 and quota.closes[move >> 1])


@lean
def draw(quota: Quota, key: Key, move: int) -> None:
    """Make `move` on `key`, in place."""
    field = quota.fields[counter_of(quota, move)]
    key[field.slot] -= field.unit
    key[0] -= np.uint64(quota.closes[move >> 1])


@lean
def hash_of(quota: Quota, move: int) -> np.uint64:
    """What `move` adds to the hash of a key."""
    closes = np.uint64(quota.closes[move >> 1])
    return quota.fields[counter_of(quota, move)].hash + closes * quota.fields[BREAKS].hash
