"""Merging a frame's candidates, and keeping the best.

Whatever pruning drops is added up in `lost`, times the most that words to come could add to it. No
text's true score exceeds what the beam kept of it plus that, which gives the bound.
"""

import math

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean
from beamstar.speech.ctc.alphabet import LabelTable
from beamstar.speech.ctc.kernels.records import NONE, BeamMemory, CtcRules, Record, mix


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
        if memory.candidates[place].text == new.text:
            mass = log_add(memory.candidates[place].mass, new.mass)
            if rules.like_pyctcdecode or new.mass > memory.candidates[place].mass:
                memory.candidates[place] = new  # Its word times are the ones that are reported.
            memory.candidates[place].mass = mass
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
            and other.hotword == prefix.hotword
            and memory.trail[other.history].state == state
        ):
            return True
        slot = (slot + 1) & mask
    memory.slots[slot] = memory.counters[0].prefixes
    return False


@lean
def prune(rules: CtcRules, memory: BeamMemory, count: int) -> None:
    """Make the best of `count` ranked candidates the beam."""
    counters, best, near = memory.counters[0], -math.inf, as_int(0)
    wants_bound = not math.isnan(rules.most_gain)
    for place in range(count):
        best = max(best, memory.candidates[place].rank)
    for place in range(count):
        if memory.candidates[place].rank >= best - rules.margin:
            memory.order[0, near], near = place, near + 1
        elif wants_bound:
            counters.lost = log_add(counters.lost, weight_of(memory, memory.candidates[place]))
    counters.prefixes, mask = 0, clear_slots(memory, min(near, rules.width))
    side = _sort(memory, near)
    for position in range(near):
        prefix = memory.candidates[memory.order[side, position]]
        if (position if rules.like_pyctcdecode else counters.prefixes) < rules.width and not (
            rules.recombines and _has_better_twin(rules, memory, prefix, mask)
        ):
            memory.prefixes[counters.prefixes] = prefix
            counters.prefixes += 1
        elif wants_bound:
            counters.lost = log_add(counters.lost, weight_of(memory, prefix))


@lean
def count_untried(
    rules: CtcRules, labels: LabelTable, memory: BeamMemory, row: NDArray[np.float64], least: float
) -> None:
    """Carry `lost` over a frame, and add the paths through the labels that are not tried."""
    counters = memory.counters[0]
    # Probabilities, summed by how many words a label can end: none, one or two.
    all_0 = all_1 = all_2 = untried_0 = untried_1 = untried_2 = 0.0
    for label in range(len(row)):
        probability = math.exp(row[label])
        untried = probability * (row[label] < least)
        if labels.ends_word_after[label]:
            all_2, untried_2 = all_2 + probability, untried_2 + untried
        elif labels.ends_word_before[label]:
            all_1, untried_1 = all_1 + probability, untried_1 + untried
        else:
            all_0, untried_0 = all_0 + probability, untried_0 + untried
    best, kept = -math.inf, 0.0
    for place in range(counters.prefixes):
        best = max(best, weight_of(memory, memory.prefixes[place]))
    for place in range(counters.prefixes):
        kept += math.exp(weight_of(memory, memory.prefixes[place]) - best)
    counters.lost = log_add(
        counters.lost + _with_gains(rules, all_0, all_1, all_2),
        best + math.log(kept) + _with_gains(rules, untried_0, untried_1, untried_2),
    )


@lean
def _with_gains(rules: CtcRules, none: float, one: float, two: float) -> float:
    if rules.most_gain < 300:
        gain = math.exp(rules.most_gain)
        total = none + gain * (one + gain * two)
        return math.log(total) if total else -math.inf
    return 2 * rules.most_gain if none + one + two else -math.inf
