"""The ordering that agrees best with many samples: minimum Bayes risk decoding.

The likeliest ordering of a paragraph is one among millions that are nearly as likely, and most of
its adjacent pairs are guesses. If 70% of the samples hold "took the time" and 10% hold "took the
repairs", the first gains 0.7 and the second 0.1. The consensus has the highest sum of such gains
over its n-grams, which is the number of them that it can expect to have right.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import NONE, Integers
from beamstar.recovery.graph.space import Space
from beamstar.recovery.sampling.context_model import (
    EMPTY,
    SENTENCE_START,
    ContextModel,
    ContextTrie,
)
from beamstar.recovery.sampling.metropolis import sample
from beamstar.recovery.sampling.objective import Objective, SymbolWords
from beamstar.recovery.sampling.proposals import proposals_for

Gram: TypeAlias = tuple[int, ...]
"""Words. NONE is the start of a sentence, and the number of words is its end."""

_ORDERS = (2, 3, 4)
_BOUNDARY_GAIN = 0.4  # An n-gram that has a sentence's start or end counts for less.
_LEAST_SHARE = 0.015  # Rarer n-grams are left out of the search.
_TIE_BREAK = 0.02  # The weight of the n-gram score beside the gains.
_COOLING = np.geomspace(0.25, 0.02, 12)
_MOVES_PER_PAIR, _MOVES_PER_WORD = 1.5, (60, 300)  # At each temperature; the least and most a word.
_PASSES = 2


class Agreement:
    """How often the samples hold each n-gram."""

    def __init__(
        self, symbols: SymbolWords, words: int, paths: Iterable[Integers], weights: Sequence[float]
    ) -> None:
        self._symbols, self._end, total = symbols, words, sum(weights)
        self._share: dict[tuple[Gram, int], float] = defaultdict(float)
        """By n-gram and k, the share of samples that hold it more than k times."""
        for path, weight in zip(paths, weights, strict=True):
            for gram, uses in self._grams(path).items():
                for use in range(uses):
                    self._share[gram, use] += weight / total

    def expected(self, gram: Gram, uses: int) -> float:
        """How many of so many `uses` of `gram` can be expected to be right."""
        return sum(self._share.get((gram, use), 0.0) for use in range(uses))

    def gain(self, path: Integers) -> float:
        """The expected number of the path's n-grams that are right."""
        return sum(
            self._weight(g) * self.expected(g, uses) for g, uses in self._grams(path).items()
        )

    def consensus(self, space: Space, path: Integers, halt: Halt) -> Integers:
        """Anneal from `path` towards the highest gain."""
        found, uses = [path], Counter[Gram]()
        moves = len(path) * int(np.clip(_MOVES_PER_PAIR * len(path), *_MOVES_PER_WORD))
        for seed in range(_PASSES):
            # The model gives each use of an n-gram one gain, so set it from the last pass's counts.
            gains = Objective(space, _TIE_BREAK, self._model(uses), self._symbols)
            proposals = proposals_for(gains, found[-1], _COOLING[0])
            paths, scores = sample(gains, proposals, found[-1], _COOLING, moves, seed, halt)
            found.append(paths[scores.argmax()])
            uses |= self._grams(found[-1])
        return max(found, key=self.gain)

    def _grams(self, path: Integers) -> Counter[Gram]:
        padded = [(NONE, *sentence, self._end) for sentence in self._symbols.sentences(path)]
        return Counter(
            words[start : start + order]
            for words in padded
            for order in _ORDERS
            for start in range(len(words) - order + 1)
        )

    def _weight(self, gram: Gram) -> float:
        return _BOUNDARY_GAIN if gram[0] == NONE or gram[-1] == self._end else 1.0

    def _model(self, uses: Counter[Gram]) -> ContextModel:
        """A model that scores each word with the gains of the n-grams that it completes."""
        trie, cells = ContextTrie(max(_ORDERS) - 1), []
        for (gram, use), share in self._share.items():
            if use == 0 and share > _LEAST_SHARE:
                opens = gram[0] == NONE
                contexts: tuple[int, ...] = (EMPTY, SENTENCE_START) if opens else (EMPTY,)
                for word in gram[opens:-1]:
                    contexts = trie.extend(contexts, word)
                count = max(1, uses[gram])
                cells.append(
                    (
                        contexts[-1],
                        gram[-1],
                        self._weight(gram) * self.expected(gram, count) / count,
                    )
                )
        gains = np.zeros((len(trie.suffix), self._end + 1), np.float32)
        for context, word, gain in cells:
            gains[context, word] = gain
        for context in range(EMPTY + 1, len(gains)):
            gains[context] += gains[trie.suffix[context]]
        model = trie.model(gains, gains[:1])
        model.states["shared_row"] = np.arange(len(gains))
        return model
