"""Scoring a word at a time from either kind of model: our trie, or a KenLM binary."""

from functools import cache
from typing import NamedTuple

import numpy as np

from beamstar._support.jit import lean, lean_kernel
from beamstar.ngram.arrays import Ints
from beamstar.ngram.query import kenlm, word_scorer
from beamstar.ngram.trie import START, Trie


class WordTables(NamedTuple):
    """Both are always there, so that one compiled kernel serves for either."""

    trie: Trie  # Only the unigrams, if there is a binary.
    binary: kenlm.KenlmTables  # With no levels, if there is none.


@cache
def no_binary() -> kenlm.KenlmTables:
    data, levels = np.frombuffer(b"", np.uint8), np.zeros(0, kenlm.LEVEL)
    return kenlm.KenlmTables(data, levels, np.zeros(0, np.int64), False)


@lean
def score_word(tables: WordTables, before: Ints, word: int, after: Ints) -> float:
    """The score of `word` in a context. The next context goes to `after`, which may be `before`."""
    if len(tables.binary.levels):
        return kenlm.score_word(tables.binary, before, word, after)[0]
    return word_scorer.score_word(tables.trie, before, word, after)


@lean_kernel
def step(tables: WordTables, before: Ints, word: int, after: Ints) -> float:
    """`score_word`, for Python."""
    return score_word(tables, before, word, after)


def empty_context(tables: WordTables) -> Ints:
    """The context of no history at all."""
    if len(tables.binary.levels):
        return kenlm.empty_context(tables.binary)
    return word_scorer.empty_context(tables.trie)


def start_context(tables: WordTables) -> Ints:
    """The context at the start of a sentence."""
    context = empty_context(tables)
    step(tables, context, START, context)
    return context


def is_context(tables: WordTables, row: tuple[int, ...]) -> bool:
    """Whether a kernel can be given a row without reading outside the model."""
    if not len(row) == len(empty_context(tables)) > row[0] >= 0:
        return False
    if len(tables.binary.levels):
        return all(0 <= word < tables.binary.levels[0].records for word in row[1 : 1 + row[0]])
    return all(-1 <= node < len(tables.trie.backoff) for node in row[1:])
