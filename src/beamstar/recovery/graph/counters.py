"""What a document must use up: counters, and the moves that draw on them.

A counter is a word of the bag with its number of copies. Two more are always there: `BREAKS`
counts sentence ends, where their number is known, and `SPARE` counts the places that the index
leaves open, for stop words or repeats. The counters of a prefix are packed into a key of 64-bit
words, which is equal for two prefixes exactly when the same words remain.

For {the: 3, cat: 1} with 2 spare places, `counts` is [0, 2, 3, 1]. The fields take 0, 2, 2 and 1
bits, so the full key is 0b1_11_10. The prefix "the cat" leaves 0b0_10_10, as "cat the" does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.recovery.graph.automaton import NONE, Booleans, Integers, Records, record_type

BREAKS, SPARE, FIRST_WORD = 0, 1, 2
CounterKey = NDArray[np.uint64]

_COUNTER = record_type(
    [("slot", np.int64), ("mask", np.uint64), ("unit", np.uint64), ("hash", np.uint64)]
)
MIX = np.uint64(0x9E3779B97F4A7C15)


class Counters(NamedTuple):
    """Move `2 * symbol` draws on the symbol's own counter, and `2 * symbol + 1` on `SPARE`.

    The second is open only once the own counter is empty, so a sequence has one list of moves.
    """

    length: int
    counts: Integers  # [counters]
    own_counter: Integers  # [symbols] a counter, or NONE
    spare: Booleans  # [symbols] may fill a spare place
    closes: Booleans  # [symbols] also draws on BREAKS
    span: Integers  # [symbols] the places that it commits to: more than 1 where a run starts
    break_span: Integers  # [symbols] the places from it to the break that it draws, both included
    final: int  # the counter of the symbols that start the document's last run, or NONE
    fields: Records  # [counters] where each stands in a key
    full: CounterKey  # the key of the empty prefix


def make_counters(
    count: Integers,
    own_counter: Integers,
    spare: Booleans | None = None,
    closes: Booleans | None = None,
) -> Counters:
    """Lay out the key. `count` starts with the numbers of `BREAKS` and `SPARE`."""
    never = np.zeros(len(own_counter), np.bool_)
    fields = np.empty(len(count), _COUNTER)
    full = np.zeros(len(count), np.uint64)
    slots = _lay_out(count, fields, full)
    return Counters(
        length=int(count[SPARE:].sum()),
        counts=count,
        own_counter=own_counter,
        spare=spare if spare is not None and count[SPARE] else never,
        closes=closes if closes is not None and count[BREAKS] else never,
        span=np.ones(len(own_counter), np.int64),
        break_span=np.ones(len(own_counter), np.int64),
        final=NONE,
        fields=fields,
        full=full[:slots],
    )


@lean_kernel
def _lay_out(count: Integers, fields: Records, full: CounterKey) -> int:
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
def counter_of(counters: Counters, move: int) -> int:
    """The counter that `move` draws on."""
    return SPARE if move & 1 else counters.own_counter[move >> 1]


@lean
def has_left(counters: Counters, key: CounterKey, counter: int) -> bool:
    """Whether `counter` is above zero in `key`."""
    field = counters.fields[counter]
    return key[field.slot] & field.mask != 0


@lean
def is_open(counters: Counters, key: CounterKey, move: int, left: int) -> bool:
    """Whether a prefix with `left` places to fill can make `move`, and then still be finished."""
    own_counter = counters.own_counter[move >> 1]
    if move & 1:
        if not has_left(counters, key, SPARE) or (
            own_counter != NONE and has_left(counters, key, own_counter)
        ):
            return False
    elif not has_left(counters, key, own_counter) or (
        own_counter == counters.final and left != counters.span[move >> 1]
    ):
        return False
    if counters.counts[BREAKS] == 0:
        return True
    breaks = as_int(key[0] & counters.fields[BREAKS].mask)
    if counters.closes[move >> 1]:
        return breaks > 1 or left == counters.break_span[move >> 1]
    return breaks < left


@lean
def drawn(counters: Counters, move: int, slot: int) -> np.uint64:
    """What `move` takes from one slot of a key."""
    field = counters.fields[counter_of(counters, move)]
    taken = field.unit if field.slot == slot else np.uint64(0)
    return taken + np.uint64(slot == 0 and counters.closes[move >> 1])


@lean
def draw(counters: Counters, key: CounterKey, move: int) -> None:
    """Make `move` on `key`, in place."""
    field = counters.fields[counter_of(counters, move)]
    key[field.slot] -= field.unit
    key[0] -= np.uint64(counters.closes[move >> 1])


@lean
def hash_of(counters: Counters, move: int) -> np.uint64:
    """What `move` adds to the hash of a key."""
    closes = np.uint64(counters.closes[move >> 1])
    return counters.fields[counter_of(counters, move)].hash + closes * counters.fields[BREAKS].hash
