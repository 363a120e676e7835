"""A cheap stand-in for the neural model, learnt from every row that the model has given.

One row scores all the bag's words after one prefix. The row after "we met the" is filed under the
contexts "the", "met the" and "we met the". A context's estimate is the mean of what is filed under
it, drawn towards the estimate of its suffix. So the stand-in is a bigram model at first, and grows
exact around the orderings that the search keeps coming back to.
"""

from collections.abc import Hashable

import numpy as np

from beamstar._support.jit import lean_kernel
from beamstar.recovery.graph.automaton import NONE, Float64s, Integers, Records
from beamstar.recovery.sampling.context_model import EMPTY, ContextModel, ContextTrie, ScoreRows

_LONGEST_CONTEXT = 8
_SUFFIX_WEIGHT = 1.0  # A context's suffix counts as so many observations.


class Surrogate:
    """The observations so far, each a row of log-probabilities over the words and the end."""

    def __init__(self, words: int, rows: int) -> None:
        self.contexts = ContextTrie(_LONGEST_CONTEXT)
        self._rows = np.empty((rows, words + 1), np.float32)  # Memory is taken as it is filled.
        self._longest: list[int] = []  # each observation's longest context
        self._numbers: dict[Hashable, int] = {}

    def __contains__(self, key: Hashable) -> bool:
        return key in self._numbers

    def row(self, key: Hashable) -> ScoreRows:
        """The observation that was filed with `key`."""
        return self._rows[self._numbers[key]]

    def observe(self, key: Hashable, contexts: tuple[int, ...], chances: Float64s) -> None:
        """File the probabilities that follow a prefix which ends in `contexts`."""
        number = self._numbers[key] = len(self._longest)
        if number == len(self._rows):
            self._rows = np.concatenate([self._rows, np.empty_like(self._rows[: number // 4 + 1])])
        self._rows[number] = np.log(chances)
        self._longest.append(contexts[-1])

    def correct(self, key: Hashable, word: int, error: float, least: float) -> None:
        """Add `error` to a probability that was partly a guess, and is at least `least`."""
        number = self._numbers[key]
        chance = max(float(np.exp(self._rows[number, word])) + error, least, 1e-30)
        self._rows[number, word] = np.log(chance)

    def model(self) -> ContextModel:
        """The estimates, for the sampler."""
        longest, rows = np.array(self._longest), self._rows[: len(self._longest)]
        model = self.contexts.model(rows[:0], rows)
        # Most long contexts were seen once. They read that observation, and get no new row.
        seen = np.zeros(len(model.states), np.int64)
        _count(model.states, longest, seen)
        is_shared = seen > 1
        model.states["shared_row"] = np.where(is_shared, is_shared.cumsum() - 1, NONE)
        shared = np.zeros((is_shared.sum(), rows.shape[1]), np.float32)
        model = model._replace(shared=shared)
        _estimate(model, longest, np.zeros(len(shared)))
        return model


@lean_kernel
def _count(states: Records, longest: Integers, seen: Integers) -> None:
    for context in longest:
        while context != NONE:
            seen[context] += 1
            context = states[context].suffix


@lean_kernel
def _estimate(model: ContextModel, longest: Integers, counts: Float64s) -> None:
    """Fill in `shared`, and the states' rows. `counts` is scratch, one zero for each shared row."""
    states, shared, columns = model.states, model.shared, model.shared.shape[1]
    for number in range(len(longest)):
        context = longest[number]
        while states[context].shared_row == NONE:
            states[context].own_row, context = number, states[context].suffix
        row = states[context].shared_row
        counts[row] += 1
        for word in range(columns):
            shared[row, word] += np.exp(model.own[number, word])
    # Each longer context counts once for its suffix, however often it was seen, as in Kneser-Ney.
    for context in range(len(states) - 1, EMPTY, -1):
        row = states[context].shared_row
        if row != NONE:
            suffix_row = states[states[context].suffix].shared_row
            counts[suffix_row] += 1
            for word in range(columns):
                shared[suffix_row, word] += shared[row, word] / counts[row]
    for context in range(len(states)):
        state = states[context]
        suffix, row = states[max(state.suffix, EMPTY)], state.shared_row
        # What follows a word differs so much from what follows any word that one row is enough.
        weight = _SUFFIX_WEIGHT if state.suffix > EMPTY else 0.0
        if row == NONE:
            state.shared_row = suffix.shared_row
            state.own_share = (1 + weight * suffix.own_share) / (1 + weight)
        else:
            share = counts[row] / (counts[row] + weight)
            for word in range(columns):
                mean = np.log(shared[row, word] / counts[row])
                shared[row, word] = share * mean + (1 - share) * shared[suffix.shared_row, word]
