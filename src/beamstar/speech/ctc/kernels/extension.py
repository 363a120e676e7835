"""Extending a prefix by one label, and scoring the word that it ends or spells."""

import numpy as np

from beamstar._support.byte_trie import OUTSIDE, ROOT, child
from beamstar._support.jit import as_int, lean
from beamstar.ngram.arrays import Ints
from beamstar.ngram.query.word_scorer import score_word
from beamstar.ngram.trie import UNKNOWN
from beamstar.speech.ctc.hotwords import SPACE, next_node
from beamstar.speech.ctc.kernels.records import (
    NONE,
    WORD_END,
    BeamMemory,
    CtcRules,
    CtcTables,
    Record,
    mix,
)

USUAL_WORD_LENGTH = 6
"""An unknown word's start is charged in proportion to its length from here on."""


@lean
def word_score(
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
        entry.score += word_score(
            rules, tables, spelling, is_boosted, memory.contexts[prefix.history], context
        )
    state = np.uint64(1)
    if rules.like_pyctcdecode:  # The last words themselves, however few of them matter.
        for _ in range(max(1, len(context) - 1)):
            state = mix(state, memory.trail[place].word)
            place = max(as_int(memory.trail[place].previous), 0)
    else:
        for node in context[: len(context) * rules.has_lm]:
            state = mix(state, node + 2)
    entry.state = state


@lean
def end_word(
    rules: CtcRules, tables: CtcTables, memory: BeamMemory, source: Record, prefix: Record
) -> None:
    """End the word under way in `prefix`, a copy of `source`, which keeps the score for reuse."""
    if prefix.length == 0:
        return
    if source.closed == NONE:
        _score_word_end(rules, tables, memory, source)
    prefix.trail = prefix.history = source.closed
    prefix.text, prefix.partial = mix(prefix.text, as_int(SPACE)), 1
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
        prefix.text, prefix.partial = mix(prefix.text, byte), mix(prefix.partial, byte)
        hotword = next_node(tables.hotwords, hotword, byte)
        if rules.has_lm:
            spelling = child(tables.lexicon.spellings, spelling, byte)
    if prefix.length == 0:
        prefix.start = frame
    prefix.length += tables.labels.characters[label]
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


@lean
def guess(rules: CtcRules, tables: CtcTables, prefix: Record) -> float:
    """A stand-in for the score of the word under way."""
    loan = tables.hotwords.loan[prefix.hotword]
    if loan or not rules.has_lm or prefix.length == 0:
        return loan
    if prefix.spelling != OUTSIDE and tables.lexicon.starts_known[prefix.spelling]:
        return 0.0
    return rules.unknown_start * max(1.0, prefix.length / USUAL_WORD_LENGTH)
