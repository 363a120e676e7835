"""A cheap stand-in for the neural model, learnt from every row that the model has given.

One row scores all the bag's words after one prefix. The row after "we met the" is stored under the
contexts "the", "met the" and "we met the". A context's estimate is the mean of what is stored under
it, smoothed towards the estimate of its suffix. So the stand-in is a bigram model at first, and
grows exact around the orderings that the search keeps coming back to.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from beamstar._support.jit import lean_kernel
from beamstar.recovery.graph.automaton import NONE, Float64s, Integers, Records
from beamstar.recovery.neural.priming import Priming
from beamstar.recovery.sampling.context_model import (
    EMPTY,
    SENTENCE_START,
    ContextModel,
    ContextTrie,
    ScoreRows,
)

# Tuned on documents/tune.txt. Longer contexts keep the chains on orderings already read.
_LONGEST_CONTEXT = 5
_SUFFIX_WEIGHT = 2.0  # A context's suffix counts as so many observations.
# A word primes itself even in its bigram, which `Priming` measures against. So "Warren Warren"
# would pass for a good pair wherever the bag has the name twice.
_DOUBLING_COST = 3.0


class Surrogate:
    """The observations so far, each a row of log-probabilities over the words and the end."""

    def __init__(self, bigrams: ScoreRows, opening: ScoreRows, rows: int) -> None:
        """Start from the probabilities after each word alone, and those of a sentence's start.

        The key of the latter is `()`. `rows` is about how many will be observed.
        """
        words = len(bigrams)
        self.contexts = ContextTrie(_LONGEST_CONTEXT)
        self._rows = np.empty((rows + words, words + 1), np.float32)  # Taken as it is filled.
        self._longest: list[int] = []  # each observation's longest context
        self._numbers: dict[Hashable, int] = {}
        contexts = [self.contexts.extend((EMPTY,), word) for word in range(words)]
        self._priming = Priming(self._store(range(words), range(words), contexts, bigrams).copy())
        self._store([()], [], [(EMPTY, SENTENCE_START)], opening)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._numbers

    def row(self, key: Hashable) -> ScoreRows:
        """The observation that was stored with `key`. A call of `model` discounts its repeats."""
        return self._rows[self._numbers[key]]

    def observe(
        self,
        keys: Sequence[Hashable],
        words: Sequence[tuple[int, ...]],
        contexts: Sequence[tuple[int, ...]],
        probs: ScoreRows,
    ) -> None:
        """Store the probabilities after some prefixes, given their `words` and last `contexts`."""
        first, last_words = len(self._longest), [each[-1] for each in words]
        self._priming.note(first, self._store(keys, last_words, contexts, probs), words)

    def _store(
        self,
        keys: Sequence[Hashable],
        last_words: Sequence[int],
        contexts: Sequence[tuple[int, ...]],
        probs: ScoreRows,
    ) -> ScoreRows:
        first, stop = len(self._longest), len(self._longest) + len(keys)
        if stop > len(self._rows):
            more = np.empty((stop * 5 // 4 - first, self._rows.shape[1]), np.float32)
            self._rows = np.concatenate([self._rows[:first], more])
        stored = np.log(probs, out=self._rows[first:stop])
        stored[range(len(last_words)), last_words] -= _DOUBLING_COST
        self._numbers.update(zip(keys, range(first, stop), strict=True))
        self._longest += [each[-1] for each in contexts]
        return stored

    def correct(self, key: Hashable, word: int, error: float, least: float) -> None:
        """Add `error` to a probability that was partly a guess, and is at least `least`."""
        number = self._numbers[key]
        prob = max(float(np.exp(self._rows[number, word])) + error, least, 1e-30)
        self._rows[number, word] = np.log(prob)

    def model(self) -> ContextModel:
        """The estimates, for the sampler."""
        longest, rows = np.array(self._longest), self._rows[: len(self._longest)]
        self._priming.discount(rows)
        model = self.contexts.model(rows[:0], rows)
        # Most long contexts were seen once. They read that observation, and get no new row.
        seen = np.zeros(len(model.states), np.int64)
        _count(model.states, longest, seen)
        is_shared = seen > 1
        model.states["shared_row"] = np.where(is_shared, is_shared.cumsum() - 1, NONE)
        shared = np.zeros((is_shared.sum(), rows.shape[1]), np.float32)
        model = model._replace(shared=shared)
        _estimate(model, longest, np.zeros(len(shared)), _SUFFIX_WEIGHT)
        return model


@lean_kernel
def _count(states: Records, longest: Integers, seen: Integers) -> None:
    for context in longest:
        while context != NONE:
            seen[context] += 1
            context = states[context].suffix


@lean_kernel
def _estimate(model: ContextModel, longest: Integers, counts: Float64s, prior: float) -> None:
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
        weight = prior if state.suffix > EMPTY else 0.0
        if row == NONE:
            state.shared_row = suffix.shared_row
            state.own_share = (1 + weight * suffix.own_share) / (1 + weight)
        else:
            share = counts[row] / (counts[row] + weight)
            for word in range(columns):
                mean = np.log(shared[row, word] / counts[row])
                shared[row, word] = share * mean + (1 - share) * shared[suffix.shared_row, word]
