"""Extending a prefix by one label."""

from beamstar._support.byte_trie import ROOT, child
from beamstar._support.jit import as_int, lean
from beamstar.speech.ctc.alphabet import SPACE
from beamstar.speech.ctc.hotwords import next_node
from beamstar.speech.ctc.kernels.records import (
    NONE,
    UNIT_END,
    WORD_END,
    BeamMemory,
    CtcRules,
    CtcTables,
    Record,
    mix,
)
from beamstar.speech.ctc.kernels.words import copy_context, ended_units, follow, score_to_space


@lean
def _add_entry(memory: BeamMemory, parent: int, label: int) -> int:
    place = memory.counters[0].entries
    memory.counters[0].entries += 1
    memory.trail[place].parent, memory.trail[place].label = parent, label
    memory.trail[place].start = memory.counters[0].frame
    return place


@lean
def _open_entry(memory: BeamMemory, prefix: Record, label: int) -> int:
    """Add an entry with a prefix's scores and context so far."""
    place = _add_entry(memory, as_int(prefix.trail), label)
    entry, before = memory.trail[place], memory.trail[prefix.history]
    entry.start, entry.stop, entry.previous = prefix.start, prefix.stop, prefix.history
    entry.hotword, entry.score, entry.word = prefix.hotword, before.score, prefix.partial
    entry.ends_sentence, entry.is_boosted = before.ends_sentence, before.is_boosted
    entry.ends_phrase = False
    copy_context(memory, as_int(prefix.history), place)
    return place


@lean
def end_word(
    rules: CtcRules, tables: CtcTables, memory: BeamMemory, source: Record, prefix: Record
) -> None:
    """End the word under way in `prefix`, a copy of `source`, which keeps the score for reuse."""
    if prefix.length == 0:
        return
    if source.closed == NONE:
        source.closed = _open_entry(memory, source, as_int(WORD_END))
        score_to_space(rules, tables, memory, as_int(source.closed), as_int(source.spelling))
    prefix.trail = prefix.history = source.closed
    prefix.text, prefix.partial = mix(prefix.text, as_int(SPACE)), 1
    prefix.closed, prefix.length, prefix.letters, prefix.spelling = NONE, 0, 0, ROOT
    prefix.hotword = memory.trail[prefix.history].hotword
    prefix.is_extra &= not memory.trail[prefix.history].ends_phrase


@lean
def _spell(
    rules: CtcRules, tables: CtcTables, memory: BeamMemory, prefix: Record, label: int
) -> None:
    """Add a label's text to the word under way."""
    labels, frame = tables.labels, memory.counters[0].frame
    spelling, hotword = as_int(prefix.spelling), as_int(prefix.hotword)
    ends_unit = labels.last_letters[label] < labels.characters[label]
    is_plain = not ends_unit and not ended_units(tables.lexicon, spelling)
    if not is_plain:
        place = _open_entry(memory, prefix, as_int(UNIT_END))
        prefix.history = prefix.trail = place
        spelling = follow(rules, tables, memory, place, spelling, label)
        hotword = as_int(memory.trail[place].hotword)
        prefix.is_extra &= not memory.trail[place].ends_phrase
    if ends_unit:
        prefix.partial, prefix.letters = 1, 0
    for place in range(labels.pieces.offsets[label], labels.pieces.offsets[label + 1]):
        byte = as_int(labels.pieces.text[place])
        prefix.text, prefix.partial = mix(prefix.text, byte), mix(prefix.partial, byte)
        if is_plain:
            hotword = next_node(tables.hotwords, hotword, byte)
            if rules.has_lm:
                spelling = child(tables.lexicon.spellings, spelling, byte)
    prefix.letters += labels.last_letters[label]
    if prefix.length == 0:
        prefix.start = frame
    prefix.length += labels.characters[label]
    prefix.spelling, prefix.hotword, prefix.stop, prefix.closed = spelling, hotword, frame + 1, NONE
    prefix.trail = _add_entry(memory, as_int(prefix.trail), label)


@lean
def extend(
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
            end_word(rules, tables, memory, source, prefix)
        if labels.characters[label]:
            _spell(rules, tables, memory, prefix, label)
        else:
            prefix.trail = _add_entry(memory, as_int(prefix.trail), label)
        if labels.ends_word_after[label]:
            end_word(rules, tables, memory, prefix, prefix)
    prefix.label = label
