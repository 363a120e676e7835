"""The trie of one bag: the base model's n-grams of its words, and the examples', with bonuses.

A word's score is the base model's, plus the bonus of each n-gram that ends in it. The trie lists
every n-gram that either has, with that sum. Any other backs off as it does in the base model, and
so reaches the bonuses of its suffixes.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.ngram.query.word_scorer import NO_NODE
from beamstar.ngram.trie import END, START, Trie, children, first_at_least
from beamstar.recovery.adaptation.table import (
    BITS,
    NO_WORD,
    ORDER,
    NgramTable,
    base_score,
    find,
    last_words,
    without_last,
)
from beamstar.recovery.graph.automaton import (
    NONE,
    Booleans,
    Float64s,
    Integers,
    Records,
    record_type,
)

_LEAST_BONUS = 0.05  # In nats. Smaller ones are left out, which keeps the search's automaton small.
_NODE = record_type(
    [
        ("base", np.int64),  # its node in the base model, or NO_NODE
        ("numbers", np.int64),  # its last words, packed as the table numbers them
        ("words", np.int64),  # the same, each as its new id + 1
        ("log_prob", np.float32),
        ("backoff", np.float32),
        ("word", np.uint32),
        ("first_child", np.uint32),
        ("is_extended", np.bool_),  # whether a longer n-gram of the table starts with it
    ],
    align=True,
)


class Bonuses(NamedTuple):
    """What the examples add to the scores of a bag's n-grams."""

    table: NgramTable
    bonus: Float64s  # [entries]
    is_extended: Booleans  # [entries] whether it starts a longer n-gram that has a bonus
    is_used: Booleans  # [numbers] whether the word is in an n-gram that has a bonus


def worthwhile(table: NgramTable, bonus: Float64s, numbers: int) -> Bonuses:
    """The bonuses that are large enough to keep."""
    kept = np.where(np.abs(bonus) < _LEAST_BONUS, 0.0, bonus)
    found = Bonuses(table, kept, np.zeros(len(bonus), np.bool_), np.zeros(numbers, np.bool_))
    _mark(found)
    return found


@lean_kernel
def _mark(bonuses: Bonuses) -> None:
    for entry in range(len(bonuses.bonus) - 1, -1, -1):
        if bonuses.bonus[entry] != 0 or bonuses.is_extended[entry]:
            ngram = bonuses.table.ngrams[entry]
            prefix = without_last(ngram)
            bonuses.is_used[ngram & NO_WORD] = bonuses.is_used[prefix & NO_WORD] = True
            if prefix > NO_WORD:
                bonuses.is_extended[find(bonuses.table, prefix)] = True


def merged_trie(base: Trie, ids: Integers, numbers: Integers, bonuses: Bonuses) -> Trie:
    """Word `i` of the new trie is `ids[i]` in `base`, and `numbers[i]` in the bonuses' table."""
    level_start = np.zeros(max(len(base.level_start), ORDER + 1), np.int64)
    nodes = np.empty(64 * len(ids) + 2 * len(bonuses.bonus), _NODE)
    while not _merge(base, np.append(0, ids), numbers, bonuses, nodes, level_start):
        nodes = np.empty(4 * len(nodes), _NODE)
    inner, size = level_start[-2:]
    nodes["first_child"][inner] = size
    trie = Trie(
        word=nodes["word"][:size].copy(),
        log_prob=nodes["log_prob"][:size].copy(),
        backoff=nodes["backoff"][:inner].copy(),
        first_child=nodes["first_child"][: inner + 1].copy(),
        level_start=level_start,
        log_factor=base.log_factor,
    )
    for array in trie[:-1]:
        array.flags.writeable = False
    return trie


@lean
def _add(base: Trie, nodes: Records, index: int, in_base: int, word: int) -> None:
    node = nodes[index]
    node.base, node.word, node.backoff = in_base, word, 0.0
    if in_base != NO_NODE:
        node.log_prob = base.log_prob[in_base]
        if in_base < len(base.backoff):
            node.backoff = base.backoff[in_base]


@lean_kernel
def _merge(
    base: Trie,
    ids: Integers,
    numbers: Integers,
    bonuses: Bonuses,
    nodes: Records,
    level_start: Integers,
) -> bool:
    """List the nodes, level by level, and say whether they fit. `ids` is by new id + 1."""
    table, size = bonuses.table, len(numbers)
    for word in range(len(numbers)):
        _add(base, nodes, word, ids[word + 1], word)
        nodes[word].numbers, nodes[word].words = numbers[word], word + 1
        nodes[word].is_extended = numbers[word] != NO_WORD
    level_start[1] = size
    for length in range(2, len(level_start)):
        for parent in nodes[level_start[length - 2] : level_start[length - 1]]:
            if size + len(numbers) >= len(nodes):
                return False
            parent.first_child = size
            first = stop = child = as_int(0)
            if parent.base != NO_NODE:
                first, stop = children(base, parent.base)
            if parent.word == END or (first == stop and not parent.is_extended):
                continue
            for word in range(len(numbers)):
                id = ids[word + 1]
                if word == 0 or id < ids[word]:  # The ids rise, but for new words, which are <unk>.
                    child = first
                if child < stop and base.word[child] < id:
                    child = first_at_least(base.word, child + 1, stop, id)
                in_base = child if child < stop and base.word[child] == id else NO_NODE
                ngram, entry = parent.numbers << BITS | numbers[word], as_int(NONE)
                if parent.is_extended:
                    entry = find(table, ngram)
                is_extended = entry != NONE and bonuses.is_extended[entry]
                has_bonus = entry != NONE and bonuses.bonus[entry] != 0
                if word == START or (in_base == NO_NODE and not is_extended and not has_bonus):
                    continue
                _add(base, nodes, size, in_base, word)
                node = nodes[size]
                node.numbers, node.words = ngram, parent.words << BITS | word + 1
                node.is_extended = is_extended
                score = node.log_prob if in_base != NO_NODE else base_score(base, ids, node.words)
                for suffix in range(2, min(length, ORDER) + 1):
                    entry = find(table, last_words(ngram, suffix))
                    score += bonuses.bonus[entry] if entry != NONE else 0.0
                node.log_prob = score
                size += 1
        level_start[length] = size
    return True
