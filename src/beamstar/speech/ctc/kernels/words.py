"""Scoring words as their units end: the language model's part, and the boosts'.

Each function adds to a trail entry that was just opened, and moves its context on.
"""

import numpy as np

from beamstar._support.byte_trie import OUTSIDE, ROOT, child
from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.ngram.arrays import Ints
from beamstar.ngram.query.word_tables import score_word
from beamstar.ngram.trie import END, UNKNOWN
from beamstar.speech.ctc.alphabet import SPACE
from beamstar.speech.ctc.hotwords import WRITTEN_SPACE, next_node
from beamstar.speech.ctc.kernels.records import BeamMemory, CtcRules, CtcTables, Record, mix
from beamstar.speech.ctc.lexicon import IGNORED, SENTENCE_END, WORD, CtcLexicon

USUAL_WORD_LENGTH = 6
"""An unknown word's start is charged in proportion to its length from here on."""

SENTENCE = -2
"""In place of a node of the lexicon: the end of a sentence."""


@lean_kernel
def word_score(
    rules: CtcRules, lexicon: CtcLexicon, node: int, is_boosted: bool, context: Ints
) -> float:
    """What the language models give the word at a node of the lexicon."""
    total = 0.0
    for model in range(len(lexicon.models)):
        weights = rules.weights[model]
        own = context[lexicon.columns[model] : lexicon.columns[model + 1]]
        word = lexicon.word[node, model] if node >= 0 else END if node == SENTENCE else UNKNOWN
        log_prob = score_word(lexicon.models[model], own, as_int(word), own)
        if node == SENTENCE:
            total += weights.end * log_prob
        else:
            is_known = is_boosted or (node != OUTSIDE and lexicon.is_known[node, model])
            total += weights.alpha * (log_prob + weights.unknown * (not is_known)) + weights.beta
            gain = log_prob - lexicon.models[model].trie.log_prob[word]
            total += weights.context * min(max(gain, 0.0), weights.most_context)
    return total


@lean
def copy_context(memory: BeamMemory, source: int, target: int) -> None:
    for column in range(memory.contexts.shape[1]):
        memory.contexts[target, column] = memory.contexts[source, column]


@lean
def ended_units(lexicon: CtcLexicon, node: int) -> int:
    """How many units have ended and are not scored yet, since they may start a longer word."""
    return 0 if node == OUTSIDE else as_int(lexicon.ended_units[node])


@lean
def _score_first_word(
    rules: CtcRules, lexicon: CtcLexicon, memory: BeamMemory, place: int, node: int, ends: bool
) -> int:
    """Score the first word of a spelling, whose last unit `ends` here or goes on. Returns the node
    of the rest."""
    entry, context, rest = memory.trail[place], memory.contexts[place], as_int(ROOT)
    if ended_units(lexicon, node) and not (ends and lexicon.is_known[node, 0]):
        node, rest = as_int(lexicon.first[node]), as_int(lexicon.rest[node])
    kind = WORD if node == OUTSIDE else lexicon.kind[node]
    if kind == WORD and entry.ends_sentence:  # A model of prose has seen no word after a full stop.
        entry.score += word_score(rules, lexicon, as_int(SENTENCE), entry.is_boosted, context)
        entry.ends_sentence = False
        copy_context(memory, as_int(0), place)
    if kind != IGNORED:
        entry.score += word_score(rules, lexicon, node, entry.is_boosted, context)
    entry.ends_sentence, entry.is_boosted = entry.ends_sentence or kind == SENTENCE_END, False
    return rest


@lean
def _end_phrases(rules: CtcRules, tables: CtcTables, entry: Record, node: int) -> None:
    """A unit ends, at a node of the lexicon. Add the boosts that end with it."""
    hotwords = tables.hotwords
    if hotwords.phrases.edges[entry.hotword] & 0xFF != SPACE:
        entry.hotword = next_node(hotwords, as_int(entry.hotword), as_int(SPACE))
        entry.score += hotwords.earned[entry.hotword]
        entry.ends_phrase |= hotwords.earned[entry.hotword] > 0
        if rules.has_lm and not rules.like_pyctcdecode and not ended_units(tables.lexicon, node):
            entry.is_boosted = hotwords.earned[entry.hotword] > 0


@lean_kernel
def follow(
    rules: CtcRules, tables: CtcTables, memory: BeamMemory, place: int, node: int, label: int
) -> int:
    """Write a label's units after a node of the lexicon, and return the new node."""
    entry, lexicon, units = memory.trail[place], tables.lexicon, tables.labels.units
    for at in range(units.offsets[label], units.offsets[label + 1]):
        byte = as_int(units.text[at])
        if byte == SPACE:
            _end_phrases(rules, tables, entry, node)
        else:
            entry.hotword = next_node(tables.hotwords, as_int(entry.hotword), byte)
        while rules.has_lm and not (byte == SPACE and _is_between_units(lexicon, node)):
            after = child(lexicon.spellings, node, byte)
            if after != OUTSIDE or (byte != SPACE and not ended_units(lexicon, node)):
                node = after
                break
            node = _score_first_word(rules, lexicon, memory, place, node, byte == SPACE)
    _hash_state(rules, memory, place)
    return node


@lean
def _is_between_units(lexicon: CtcLexicon, node: int) -> bool:
    return node == ROOT or (node != OUTSIDE and lexicon.spellings.edges[node] & 0xFF == SPACE)


@lean
def score_to_space(
    rules: CtcRules, tables: CtcTables, memory: BeamMemory, place: int, node: int
) -> None:
    """Score all that is under way at a node of the lexicon, since a space follows."""
    entry = memory.trail[place]
    _end_phrases(rules, tables, entry, node)
    if not rules.like_pyctcdecode:
        inside = next_node(tables.hotwords, as_int(entry.hotword), as_int(WRITTEN_SPACE))
        entry.hotword = next_node(tables.hotwords, inside, as_int(SPACE))
    while rules.has_lm and node != ROOT:
        node = _score_first_word(rules, tables.lexicon, memory, place, node, True)
    _hash_state(rules, memory, place)


@lean
def _hash_state(rules: CtcRules, memory: BeamMemory, place: int) -> None:
    entry = memory.trail[place]
    state = np.uint64(1 + entry.ends_sentence + 2 * entry.is_boosted)
    if rules.like_pyctcdecode:  # The last words themselves, however few of them matter.
        for _ in range(rules.history):
            state = mix(state, memory.trail[place].word)
            place = max(as_int(memory.trail[place].previous), 0)
    elif rules.has_lm:
        for node in memory.contexts[place]:
            state = mix(state, node + 2)
    entry.state = state


@lean
def look_ahead(rules: CtcRules, lexicon: CtcLexicon, prefix: Record) -> float:
    """A stand-in for the language model's score of the unit under way."""
    node, total = as_int(prefix.spelling), 0.0
    if rules.has_lm and prefix.letters and not ended_units(lexicon, node):
        for model in range(len(lexicon.models)):
            if node == OUTSIDE or not lexicon.starts_known[node, model]:
                total += rules.weights[model].unknown_start
    return total * max(1.0, prefix.letters / USUAL_WORD_LENGTH)
