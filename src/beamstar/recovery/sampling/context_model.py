"""A small variable-order Markov model over the words of one bag, in a form that kernels read.

A state is a context: the last few words of the sentence. After "we met the", the state is the
longest of "we met the", "met the" and "the" that the model holds. Each state scores every word of
the bag, and the end of the sentence, which is the last column.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean
from beamstar.recovery.graph.automaton import NONE, Indexes, Records, first_arcs, record_type

ScoreRows: TypeAlias = NDArray[np.float32]

EMPTY, SENTENCE_START = 0, 1
"""The states that every model has: no context, and the start of a sentence."""

_STATE = record_type(
    [
        ("suffix", np.int32),  # the context without its first word
        ("shared_row", np.int32),
        ("own_row", np.int32),  # or NONE
        ("own_share", np.float32),
    ]
)


class ContextModel(NamedTuple):
    """A state's scores are a row of `shared`, mixed with a row of `own` if it has one."""

    states: Records
    first_arc: Indexes  # [states + 1]
    word: Indexes  # [arcs] sorted within a state
    target: Indexes  # [arcs]
    shared: ScoreRows  # [rows, words + 1]
    own: ScoreRows  # [rows, words + 1]


class ContextTrie:
    """Numbers the contexts. A context's suffix always has a lower number."""

    def __init__(self, longest: int) -> None:
        self.longest = longest
        self.suffix = [NONE, EMPTY]
        self._children: dict[tuple[int, int], int] = {}

    def extend(self, contexts: tuple[int, ...], word: int) -> tuple[int, ...]:
        """From the contexts that end a text, shortest first, those that end it after `word`."""
        extended = [EMPTY]
        for context in contexts[: self.longest]:
            child = self._children.setdefault((context, word), len(self.suffix))
            if child == len(self.suffix):
                self.suffix.append(extended[-1])
            extended.append(child)
        return tuple(extended)

    def model(self, shared: ScoreRows, own: ScoreRows) -> ContextModel:
        """A model of these contexts, in which each state reads the first row of `shared`."""
        states = np.zeros(len(self.suffix), _STATE)
        states["suffix"], states["own_row"] = self.suffix, NONE
        source, word = np.array(list(self._children), np.int64).reshape(-1, 2).T
        order = np.lexsort((word, source))
        return ContextModel(
            states,
            first_arcs(source[order], len(states)),
            word[order].astype(np.uint32),
            (order + SENTENCE_START + 1).astype(np.uint32),
            shared,
            own,
        )


def uniform_model(words: int) -> ContextModel:
    """The model that scores everything 0."""
    zeros = np.zeros((1, words + 1), np.float32)
    return ContextTrie(0).model(zeros, zeros)


@lean
def score_in(model: ContextModel, context: int, word: int) -> float:
    """The score of `word` after `context`."""
    state = model.states[context]
    score = np.float64(model.shared[state.shared_row, word])
    if state.own_row != NONE:
        score += state.own_share * (model.own[state.own_row, word] - score)
    return score


@lean
def context_after(model: ContextModel, context: int, word: int) -> int:
    """The longest context that ends `context` followed by `word`."""
    while context != NONE:
        low, high = as_int(model.first_arc[context]), as_int(model.first_arc[context + 1])
        while low < high:
            middle = (low + high) >> 1
            if model.word[middle] == word:
                return as_int(model.target[middle])
            if model.word[middle] < word:
                low = middle + 1
            else:
                high = middle
        context = as_int(model.states[context].suffix)
    return as_int(EMPTY)
