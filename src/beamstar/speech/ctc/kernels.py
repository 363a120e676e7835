"""CTC prefix beam search (Hannun et al. 2014), a frame at a time.

A path takes one label a frame. Its text drops repeats and then blanks, so many paths write one
text, and the text's probability is their sum. A *prefix* gathers the paths that have written the
same text so far and end in the same label. With `_` for the blank:

    after 2 frames                     the third frame gives a
    "a" ending in a   (aa, _a)    ->   "a"  ending in a   (aaa, _aa)
    ""  ending in _   (__)        ->   "a"  ending in a   (__a)         merged with the line above
    "a" ending in _   (a_)        ->   "aa" ending in a   (a_a)

Prefixes are ranked by their mass, plus the scores of their whole words, plus a guess at the word
under way. A prefix is a small record; its text is a chain of entries in a shared *trail*.

Whatever pruning drops is added up in `lost`, times the most that words to come could add to it. No
text's true score exceeds what the beam kept of it plus that, which gives the bound.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beamstar._support.byte_trie import OUTSIDE, ROOT, child
from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.ngram.arrays import Ints
from beamstar.ngram.query.word_scorer import score_word
from beamstar.ngram.trie import END, UNKNOWN
from beamstar.speech.ctc.alphabet import LabelTable
from beamstar.speech.ctc.hotwords import SPACE, Hotwords, next_node
from beamstar.speech.ctc.lexicon import CtcLexicon

Record: TypeAlias = Any
RecordArray: TypeAlias = Any
"""An array of one of the record types below."""

NONE = -1
WORD_END = -2
"""The label of a trail entry that ends a word."""
USUAL_WORD_LENGTH = 6
"""An unknown word's start is charged in proportion to its length from here on."""

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _record(**fields: type[np.generic]) -> np.dtype[np.void]:
    return np.dtype((np.record, list(fields.items())), align=True)


PREFIX = _record(
    mass=np.float64,  # The log of its paths' summed probability.
    rank=np.float64,
    text=np.uint64,  # A hash of its whole text.
    partial=np.uint64,  # A hash of the word under way.
    label=np.int32,  # The last, or `NONE`.
    trail=np.int32,  # Its last entry.
    history=np.int32,  # The entry that ends its last whole word.
    closed=np.int32,  # The entry that would end the word under way, once that is scored.
    length=np.int32,  # Of the word under way, in characters; and its frames:
    start=np.int32,
    stop=np.int32,
    spelling=np.int32,  # Its node in the lexicon.
    hotword=np.int32,
)
ENTRY = _record(
    parent=np.int32,
    label=np.int32,
    # The rest is for the end of a word.
    start=np.int32,
    stop=np.int32,
    previous=np.int32,  # The end of the word before.
    hotword=np.int32,
    score=np.float64,  # Of all words so far.
    word=np.uint64,  # A hash of the word.
    state=np.uint64,  # A hash of all that later words' scores depend on.
)
COUNTERS = _record(
    frame=np.int64, prefixes=np.int64, entries=np.int64, expanded=np.int64, lost=np.float64
)


class CtcRules(NamedTuple):
    """How texts are scored and pruned. Weights are natural logarithms."""

    alpha: float
    beta: float
    unknown: float  # Added to an unknown word's log-probability.
    unknown_start: float  # The guess for a word under way that starts no known word.
    has_lm: bool
    scores_end: bool
    width: int
    margin: float  # Prefixes further below the best are dropped.
    least_log_prob: float  # Less likely labels are not tried, but for a frame's best.
    recombines: bool  # Of prefixes whose futures score alike, keep only the best.
    most_gain: float  # What ending a word can add; NaN if no bound is wanted.
    like_pyctcdecode: bool


class CtcTables(NamedTuple):
    labels: LabelTable
    lexicon: CtcLexicon
    hotwords: Hotwords


class BeamMemory(NamedTuple):
    """The arrays of one search. Kernels allocate nothing: they stop when they need more room."""

    counters: RecordArray  # [1]
    prefixes: RecordArray
    candidates: RecordArray
    order: NDArray[np.int32]  # [2, candidates] for sorting
    slots: NDArray[np.int32]  # [4 * candidates] a hash table
    trail: RecordArray
    contexts: NDArray[np.int64]  # [trail, the model's order] after the word that an entry ends


@lean
def log_add(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


@lean
def _mix(hashed: np.uint64, value: int | np.integer) -> np.uint64:
    mixed = (hashed ^ np.uint64(value)) * _HASH_MULTIPLIER
    return mixed ^ mixed >> np.uint64(32)


@lean
def _word_score(
    rules: CtcRules, tables: CtcTables, spelling: int, is_boosted: bool, before: Ints, after: Ints
) -> float:
    """What the language model gives the word that ends at a node of the lexicon."""
    lexicon = tables.lexicon
    word = as_int(UNKNOWN) if spelling == OUTSIDE else lexicon.word[spelling]
    log_prob = score_word(lexicon.ngrams, before, word, after)
    if not is_boosted and (spelling == OUTSIDE or not lexicon.is_known[spelling]):
        log_prob += rules.unknown
    return rules.alpha * log_prob + rules.beta


@lean
def _add_entry(memory: BeamMemory, parent: int, label: int) -> int:
    place = memory.counters[0].entries
    memory.counters[0].entries += 1
    memory.trail[place].parent, memory.trail[place].label = parent, label
    return place


@lean
def _score_word_end(rules: CtcRules, tables: CtcTables, memory: BeamMemory, prefix: Record) -> None:
    """Make the entry that would end a prefix's word under way."""
    place = prefix.closed = _add_entry(memory, as_int(prefix.trail), as_int(WORD_END))
    entry, before = memory.trail[place], memory.trail[prefix.history]
    entry.start, entry.stop, entry.previous = prefix.start, prefix.stop, prefix.history
    entry.hotword = next_node(tables.hotwords, as_int(prefix.hotword), as_int(SPACE))
    entry.score, entry.word = before.score + tables.hotwords.earned[entry.hotword], prefix.partial
    context = memory.contexts[place]
    if rules.has_lm:
        spelling = as_int(prefix.spelling)
        is_boosted = tables.hotwords.earned[entry.hotword] > 0 and not rules.like_pyctcdecode
        entry.score += _word_score(
            rules, tables, spelling, is_boosted, memory.contexts[prefix.history], context
        )
    state = np.uint64(1)
    if rules.like_pyctcdecode:  # The last words themselves, however few of them matter.
        for _ in range(max(1, len(context) - 1)):
            state = _mix(state, memory.trail[place].word)
            place = max(as_int(memory.trail[place].previous), 0)
    else:
        for node in context[: len(context) * rules.has_lm]:
            state = _mix(state, node + 2)
    entry.state = state


@lean
def _end_word(
    rules: CtcRules, tables: CtcTables, memory: BeamMemory, source: Record, prefix: Record
) -> None:
    """End the word under way in `prefix`, a copy of `source`, which keeps the score for reuse."""
    if prefix.length == 0:
        return
    if source.closed == NONE:
        _score_word_end(rules, tables, memory, source)
    prefix.trail = prefix.history = source.closed
    prefix.text, prefix.partial = _mix(prefix.text, as_int(SPACE)), 1
    prefix.closed, prefix.length, prefix.spelling = NONE, 0, ROOT
    prefix.hotword = memory.trail[prefix.history].hotword


@lean
def _spell(
    rules: CtcRules, tables: CtcTables, memory: BeamMemory, prefix: Record, label: int
) -> None:
    """Add a label's text to the word under way."""
    pieces, frame = tables.labels.pieces, memory.counters[0].frame
    spelling, hotword = as_int(prefix.spelling), as_int(prefix.hotword)
    for place in range(pieces.offsets[label], pieces.offsets[label + 1]):
        byte = as_int(pieces.text[place])
        prefix.text, prefix.partial = _mix(prefix.text, byte), _mix(prefix.partial, byte)
        hotword = next_node(tables.hotwords, hotword, byte)
        if rules.has_lm:
            spelling = child(tables.lexicon.spellings, spelling, byte)
    if prefix.length == 0:
        prefix.start = frame
    prefix.length += tables.labels.characters[label]
    prefix.spelling, prefix.hotword, prefix.stop, prefix.closed = spelling, hotword, frame + 1, NONE
    prefix.trail = _add_entry(memory, as_int(prefix.trail), label)


@lean
def _extend(
    rules: CtcRules,
    tables: CtcTables,
    memory: BeamMemory,
    source: Record,
    prefix: Record,
    label: int,
) -> None:
    """Turn `prefix`, a copy of `source`, into what follows from one more frame of `label`."""
    labels = tables.labels
    if label == source.label and not labels.is_blank[label]:
        prefix.stop, prefix.closed = memory.counters[0].frame + 1, NONE
    elif not labels.is_blank[label]:
        if labels.ends_word_before[label]:
            _end_word(rules, tables, memory, source, prefix)
        if labels.characters[label]:
            _spell(rules, tables, memory, prefix, label)
        else:
            prefix.trail = _add_entry(memory, as_int(prefix.trail), label)
        if labels.ends_word_after[label]:
            _end_word(rules, tables, memory, prefix, prefix)
    prefix.label = label


@lean
def _guess(rules: CtcRules, tables: CtcTables, prefix: Record) -> float:
    """A stand-in for the score of the word under way."""
    loan = tables.hotwords.loan[prefix.hotword]
    if loan or not rules.has_lm or prefix.length == 0:
        return loan
    if prefix.spelling != OUTSIDE and tables.lexicon.starts_known[prefix.spelling]:
        return 0.0
    return rules.unknown_start * max(1.0, prefix.length / USUAL_WORD_LENGTH)


@lean
def _clear_slots(memory: BeamMemory, keys: int) -> int:
    """Empty as much of the hash table as so many keys need, and return its mask."""
    size = 2
    while size < 2 * keys:
        size *= 2
    for slot in range(size):
        memory.slots[slot] = NONE
    return size - 1


@lean
def _merge(rules: CtcRules, memory: BeamMemory, count: int, mask: int) -> int:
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
def _weight(memory: BeamMemory, prefix: Record) -> float:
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
    key = _mix(_mix(state, prefix.partial), prefix.label)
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
def _prune(rules: CtcRules, memory: BeamMemory, count: int) -> None:
    """Make the best of `count` ranked candidates the beam."""
    counters, best, near = memory.counters[0], -math.inf, as_int(0)
    wants_bound = not math.isnan(rules.most_gain)
    for place in range(count):
        best = max(best, memory.candidates[place].rank)
    for place in range(count):
        if memory.candidates[place].rank >= best - rules.margin:
            memory.order[0, near], near = place, near + 1
        elif wants_bound:
            counters.lost = log_add(counters.lost, _weight(memory, memory.candidates[place]))
    counters.prefixes, mask = 0, _clear_slots(memory, min(near, rules.width))
    side = _sort(memory, near)
    for position in range(near):
        prefix = memory.candidates[memory.order[side, position]]
        if (position if rules.like_pyctcdecode else counters.prefixes) < rules.width and not (
            rules.recombines and _has_better_twin(rules, memory, prefix, mask)
        ):
            memory.prefixes[counters.prefixes] = prefix
            counters.prefixes += 1
        elif wants_bound:
            counters.lost = log_add(counters.lost, _weight(memory, prefix))


@lean
def _count_untried(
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
        best = max(best, _weight(memory, memory.prefixes[place]))
    for place in range(counters.prefixes):
        kept += math.exp(_weight(memory, memory.prefixes[place]) - best)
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
    counters = memory.counters[0]
    for frame in range(len(frames)):
        row, best, tried = frames[frame], -math.inf, 0
        for log_prob in row:
            best = max(best, log_prob)
        least = max(min(rules.least_log_prob, best), -1e300)
        for log_prob in row:
            tried += log_prob >= least
        needed, count = tried * counters.prefixes, as_int(0)
        if needed > len(memory.candidates) or counters.entries + 3 * needed > len(memory.trail):
            return frame, needed
        if not math.isnan(rules.most_gain):
            _count_untried(rules, tables.labels, memory, row, least)
        counters.expanded += counters.prefixes
        if tried == 1 and _stays_blank(tables.labels, memory, row, least):
            counters.frame += 1
            continue
        for label in range(len(row)):
            if row[label] >= least:  # Only candidates with the same last label can merge.
                mask = _clear_slots(memory, counters.prefixes)
                for place in range(counters.prefixes):
                    source, prefix = memory.prefixes[place], memory.candidates[count]
                    memory.candidates[count] = source
                    _extend(rules, tables, memory, source, prefix, label)
                    prefix.mass += row[label]
                    count = _merge(rules, memory, count, mask)
        for place in range(count):
            prefix = memory.candidates[place]
            prefix.rank = _weight(memory, prefix) + _guess(rules, tables, prefix)
        _prune(rules, memory, count)
        counters.frame += 1
    return len(frames), 0


@lean_kernel
def finish(rules: CtcRules, tables: CtcTables, memory: BeamMemory) -> int:
    """End every prefix's last word and sentence. The texts go to `candidates`, ranked by their
    final scores, and their number is returned. The beam stays, so the search can go on."""
    count, mask = as_int(0), _clear_slots(memory, memory.counters[0].prefixes)
    for place in range(memory.counters[0].prefixes):
        source, prefix = memory.prefixes[place], memory.candidates[count]
        memory.candidates[count] = source
        _end_word(rules, tables, memory, source, prefix)
        prefix.rank = 0.0
        if rules.has_lm:
            context, scratch = memory.contexts[prefix.history], memory.contexts[-1]
            if rules.like_pyctcdecode and source.length == 0:  # It scores an empty last word.
                prefix.rank = _word_score(rules, tables, as_int(OUTSIDE), False, context, scratch)
                context = scratch
            if rules.scores_end:
                end = score_word(tables.lexicon.ngrams, context, as_int(END), scratch)
                prefix.rank += rules.alpha * end
        count = _merge(rules, memory, count, mask)
    for place in range(count):
        memory.candidates[place].rank += _weight(memory, memory.candidates[place])
    return count


@lean_kernel
def compact(memory: BeamMemory, moved: NDArray[np.int32]) -> None:
    """Drop the trail's entries that no prefix leads to. `moved` is zeros, one for each entry."""
    counters, trail = memory.counters[0], memory.trail
    for place in range(counters.prefixes):
        moved[memory.prefixes[place].trail] = 1
    for place in range(counters.entries - 1, 0, -1):
        moved[trail[place].parent] |= moved[place]
    size, moved[0] = 1, 0
    for place in range(1, counters.entries):
        if moved[place]:
            moved[place], trail[size] = size, trail[place]
            trail[size].parent = moved[trail[size].parent]
            if trail[size].label == WORD_END:
                trail[size].previous = moved[trail[size].previous]
                for column in range(memory.contexts.shape[1]):
                    memory.contexts[size, column] = memory.contexts[place, column]
            size += 1
    counters.entries = size
    for place in range(counters.prefixes):
        prefix = memory.prefixes[place]
        prefix.trail, prefix.history, prefix.closed = (
            moved[prefix.trail],
            moved[prefix.history],
            NONE,
        )


@lean_kernel
def read_trail(
    trail: RecordArray, place: int, labels: NDArray[np.int32], times: NDArray[np.int32]
) -> tuple[int, int]:
    """Fill `labels` and each word's [start, stop] from their ends, with the text that leads to an
    entry. Returns where each then begins."""
    label, word = len(labels), len(times)
    while place > 0:
        if trail[place].label == WORD_END:
            word -= 1
            times[word, 0], times[word, 1] = trail[place].start, trail[place].stop
        else:
            label -= 1
            labels[label] = trail[place].label
        place = as_int(trail[place].parent)
    return label, word
