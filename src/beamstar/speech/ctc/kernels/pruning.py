"""Merging a frame's candidates, and keeping the best.

Whatever pruning drops is added up in `lost`, times the most that words to come could add to it. No
text's true score exceeds what the beam kept of it plus that, which gives the bound.

The beam is chosen without the partial bonuses of boosted phrases. Prefixes that it drops and that
have such a bonus are *extra*: they stay beside the beam while their phrase is under way, and join
it only if they finish one. So a phrase that is never finished changes nothing in the beam.
"""

import math

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean
from beamstar.speech.ctc.kernels.records import NONE, BeamMemory, CtcRules, CtcTables, Record, mix
from beamstar.speech.ctc.kernels.words import ended_units


@lean
def log_add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


@lean
def clear_slots(memory: BeamMemory, keys: int) -> int:
    """Empty as much of the hash table as so many keys need, and return its mask."""
    size = 2
    while size < 2 * keys:
        size *= 2
    for slot in range(size):
        memory.slots[slot] = NONE
    return size - 1


@lean
def merge(rules: CtcRules, memory: BeamMemory, count: int, mask: int) -> int:
    """Keep candidate `count`, or add it to the one with the same text. Returns the new count."""
    new = memory.candidates[count]
    slot = as_int(new.text & np.uint64(mask))
    while memory.slots[slot] != NONE:
        place = memory.slots[slot]
        old = memory.candidates[place]
        if old.text == new.text and old.is_extra == new.is_extra:
            mass = log_add(old.mass, new.mass)
            if rules.like_pyctcdecode or new.mass > old.mass:
                memory.candidates[place] = new  # Its word times are the ones that are reported.
            old.mass = mass
            return count
        slot = (slot + 1) & mask
    memory.slots[slot] = count
    return count + 1


@lean
def weight_of(memory: BeamMemory, prefix: Record) -> float:
    return prefix.mass + memory.trail[prefix.history].score


@lean
def _sort(memory: BeamMemory, count: int) -> int:
    """Merge sort the first `count` of `order[0]` by falling rank. Returns the row they end in."""
    side, run, candidates = 0, 1, memory.candidates
    while run < count:
        old, new = memory.order[side], memory.order[1 - side]
        for start in range(0, count, 2 * run):
            middle, stop = min(start + run, count), min(start + 2 * run, count)
            left, right = start, middle
            for place in range(start, stop):
                if right == stop or (
                    left < middle and candidates[old[left]].rank >= candidates[old[right]].rank
                ):
                    new[place], left = old[left], left + 1
                else:
                    new[place], right = old[right], right + 1
        side, run = 1 - side, 2 * run
    return side


@lean
def _has_better_twin(rules: CtcRules, memory: BeamMemory, prefix: Record, mask: int) -> bool:
    """Whether a prefix that was kept has the same future. If not, `prefix` is noted as the next."""
    state = memory.trail[prefix.history].state
    key = mix(mix(state, prefix.partial), prefix.label)
    slot = as_int(key & np.uint64(mask))
    while memory.slots[slot] != NONE:
        other = memory.prefixes[memory.slots[slot]]
        if (
            other.partial == prefix.partial
            and other.label == prefix.label
            and other.spelling == prefix.spelling
            and other.is_extra == prefix.is_extra
            and other.hotword == prefix.hotword
            and memory.trail[other.history].state == state
        ):
            return True
        slot = (slot + 1) & mask
    memory.slots[slot] = memory.counters[0].prefixes
    return False


@lean
def _ceiling(rules: CtcRules, tables: CtcTables, memory: BeamMemory, prefix: Record) -> float:
    """A prefix's weight, with the most that can be added by its units that await a score."""
    waiting = ended_units(tables.lexicon, as_int(prefix.spelling))
    return weight_of(memory, prefix) + waiting * rules.most_gain


@lean
def prune(rules: CtcRules, tables: CtcTables, memory: BeamMemory, count: int) -> None:
    """Make the best of `count` ranked candidates the beam. Those dealt with get the rank NaN."""
    counters, best, best_with_bonus = memory.counters[0], -math.inf, -math.inf
    for place in range(count):
        prefix = memory.candidates[place]
        if prefix.partial_bonus > 0:
            best_with_bonus = max(best_with_bonus, prefix.rank + prefix.partial_bonus)
        if not prefix.is_extra:
            best = max(best, prefix.rank)
    counters.prefixes, mask = 0, clear_slots(memory, min(count, 2 * rules.width))
    for is_extra in (False, True):
        near, waiting, limit = as_int(0), 0, counters.prefixes + rules.width
        for place in range(count):
            prefix = memory.candidates[place]
            if prefix.is_extra == is_extra and prefix.rank >= best - rules.margin:
                memory.order[0, near], near = place, near + 1
        side = _sort(memory, near)
        for position in range(near):
            prefix = memory.candidates[memory.order[side, position]]
            if (position if rules.like_pyctcdecode else counters.prefixes) >= limit:
                break
            if not (rules.recombines and _has_better_twin(rules, memory, prefix, mask)):
                memory.prefixes[counters.prefixes] = prefix
                counters.prefixes, prefix.rank = counters.prefixes + 1, math.nan
        if math.isnan(rules.most_gain) and (is_extra or best_with_bonus == -math.inf):
            break
        for place in range(count):
            prefix = memory.candidates[place]
            if math.isnan(prefix.rank):
                continue
            if prefix.partial_bonus > 0 and not is_extra:
                prefix.rank, prefix.is_extra = prefix.rank + prefix.partial_bonus, True
                waiting += 1
                continue
            prefix.rank = math.nan
            if not math.isnan(rules.most_gain):
                counters.lost = log_add(counters.lost, _ceiling(rules, tables, memory, prefix))
        if not waiting:
            break
        best = max(best, best_with_bonus)


@lean
def count_untried(
    rules: CtcRules, tables: CtcTables, memory: BeamMemory, row: NDArray[np.float64], least: float
) -> None:
    """Carry `lost` over a frame, and add the paths through the labels that are not tried."""
    counters, word_ends = memory.counters[0], tables.labels.word_ends
    tried = untried = best = kept = -math.inf
    for label in range(len(row)):
        most = row[label] + word_ends[label] * rules.most_gain
        if row[label] < least:
            untried = max(untried, most)
        else:
            tried = log_add(tried, most)
    if untried > -math.inf:
        total = 0.0
        for label in range(len(row)):
            if row[label] < least:
                total += math.exp(row[label] + word_ends[label] * rules.most_gain - untried)
        untried, total = untried + math.log(total), 0.0
        for place in range(counters.prefixes):
            best = max(best, _ceiling(rules, tables, memory, memory.prefixes[place]))
        for place in range(counters.prefixes):
            total += math.exp(_ceiling(rules, tables, memory, memory.prefixes[place]) - best)
        kept = best + math.log(total)
    counters.lost = log_add(counters.lost + log_add(tried, untried), kept + untried)
