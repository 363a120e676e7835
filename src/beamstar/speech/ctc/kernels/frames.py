"""CTC prefix beam search (Hannun et al. 2014), a frame at a time.

A path takes one label a frame. Its text drops repeats and then blanks, so many paths write one
text, and the text's probability is their sum. A *prefix* gathers the paths that have written the
same text so far and end in the same label. With `_` for the blank:

    after 2 frames                     the third frame gives a
    "a" ending in a   (aa, _a)    ->   "a"  ending in a   (aaa, _aa)
    ""  ending in _   (__)        ->   "a"  ending in a   (__a)         merged with the line above
    "a" ending in _   (a_)        ->   "aa" ending in a   (a_a)

Prefixes are ranked by their mass, plus the scores of their whole words, plus a look-ahead for the
word under way. A prefix is a small record; its text is a chain of entries in a shared *trail*.
"""

import math

import numpy as np
from numpy.typing import NDArray

from beamstar._support.byte_trie import OUTSIDE
from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.speech.ctc.alphabet import LabelTable
from beamstar.speech.ctc.kernels.extension import end_word, extend
from beamstar.speech.ctc.kernels.pruning import clear_slots, count_untried, merge, prune, weight_of
from beamstar.speech.ctc.kernels.records import (
    MOST_ENTRIES,
    NONE,
    BeamMemory,
    CtcRules,
    CtcTables,
)
from beamstar.speech.ctc.kernels.words import SENTENCE, copy_context, look_ahead, word_score


@lean
def _stays_blank(
    labels: LabelTable, memory: BeamMemory, row: NDArray[np.float64], least: float
) -> bool:
    """Take the commonest frame, if this is one: its one label is the blank that all prefixes end
    in. Then their order stays, and none merge."""
    label, count = memory.prefixes[0].label, memory.counters[0].prefixes
    if label == NONE or not labels.is_blank[label] or row[label] < least:
        return False
    for place in range(count):
        if memory.prefixes[place].label != label:
            return False
    for place in range(count):
        memory.prefixes[place].mass += row[label]
    return True


@lean_kernel
def advance(
    rules: CtcRules, tables: CtcTables, memory: BeamMemory, frames: NDArray[np.float64]
) -> tuple[int, int]:
    """Read frames. Returns how many; and the candidates that the next needs room for, or 0."""
    counters, partial_bonus = memory.counters[0], tables.hotwords.partial_bonus
    for frame in range(len(frames)):
        row, best, tried = frames[frame], -math.inf, 0
        for log_prob in row:
            best = max(best, log_prob)
        least = max(min(rules.least_log_prob, best), -1e300)
        for log_prob in row:
            tried += log_prob >= least
        needed, count = tried * counters.prefixes, as_int(0)
        entries = counters.entries + MOST_ENTRIES * needed
        if needed > len(memory.candidates) or entries > len(memory.trail):
            return frame, needed
        if not math.isnan(rules.most_gain):
            count_untried(rules, tables, memory, row, least)
        counters.expanded += counters.prefixes
        if tried == 1 and _stays_blank(tables.labels, memory, row, least):
            counters.frame += 1
            continue
        for label in range(len(row)):
            if row[label] >= least:  # Only candidates with the same last label can merge.
                mask = clear_slots(memory, counters.prefixes)
                for place in range(counters.prefixes):
                    source, prefix = memory.prefixes[place], memory.candidates[count]
                    memory.candidates[count] = source
                    extend(rules, tables, memory, source, prefix, label)
                    prefix.mass += row[label]
                    count = merge(rules, memory, count, mask)
        for place in range(count):
            prefix = memory.candidates[place]
            ahead, bonus = look_ahead(rules, tables.lexicon, prefix), partial_bonus[prefix.hotword]
            if bonus and rules.like_pyctcdecode:
                ahead = bonus
            prefix.rank = weight_of(memory, prefix) + ahead
            prefix.partial_bonus = bonus - ahead if bonus else 0.0
        prune(rules, tables, memory, count)
        counters.frame += 1
    return len(frames), 0


@lean_kernel
def finish(rules: CtcRules, tables: CtcTables, memory: BeamMemory) -> int:
    """End every prefix's last word and sentence. The texts go to `candidates`, ranked by their
    final scores, and their number is returned. The beam stays, so the search can go on."""
    count, mask = as_int(0), clear_slots(memory, memory.counters[0].prefixes)
    lexicon, is_boosted = tables.lexicon, bool(0)  # A literal would be compiled apart.
    for place in range(memory.counters[0].prefixes):
        source, prefix = memory.prefixes[place], memory.candidates[count]
        memory.candidates[count] = source
        end_word(rules, tables, memory, source, prefix)
        prefix.rank, prefix.is_extra = 0.0, False
        if rules.has_lm:
            copy_context(memory, as_int(prefix.history), as_int(-1))
            context = memory.contexts[-1]
            if rules.like_pyctcdecode and source.length == 0:  # It scores an empty last word.
                prefix.rank = word_score(rules, lexicon, as_int(OUTSIDE), is_boosted, context)
            prefix.rank += word_score(rules, lexicon, as_int(SENTENCE), is_boosted, context)
        count = merge(rules, memory, count, mask)
    for place in range(count):
        memory.candidates[place].rank += weight_of(memory, memory.candidates[place])
    return count
