"""A cheap, rough twin of a loaded model, for searches that rescore their best drafts exactly."""

import copy
import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.neural.fast.engine import FastEngine
from beamstar.neural.prefix_tree import PrefixNode
from beamstar.neural.scorer import NeuralScorer
from beamstar.search.table import Table


def draft(scorer: object, token_ids: Sequence[int] | NDArray[np.integer]) -> NeuralScorer | None:
    """The same model in int8, scoring only some tokens. None if the fast engine does not run it.

    The other tokens get -inf, and the probabilities of `token_ids` sum to 1: include the common
    tokens for scores near the model's own. The int8 weights are made once for each model. A draft
    has states of its own, and may run beside other drafts on another thread.
    """
    if not isinstance(scorer, NeuralScorer) or not isinstance(scorer.engine, FastEngine):
        return None
    tokens = np.unique(np.asarray(token_ids, np.int64))
    if not len(tokens) or tokens[0] < 0 or tokens[-1] >= scorer.vocab_size:
        raise BeamstarError(f"a draft needs token ids in the vocabulary of {scorer.vocab_size}")
    twin = copy.copy(scorer)
    twin.engine = _WholeVocabulary(scorer.engine.in_int8(tokens), tokens, scorer.vocab_size)
    twin._lock = threading.Lock()
    return twin


class _WholeVocabulary:
    """Puts the scores of an engine with a cut output layer in their tokens' columns."""

    def __init__(self, engine: FastEngine, tokens: NDArray[np.int64], vocab_size: int) -> None:
        self.name, self.continuous, self.slots = engine.name, engine.continuous, engine.slots
        self._engine, self._tokens, self._vocab_size = engine, tokens, vocab_size

    def run(self, prefixes: Sequence[PrefixNode]) -> Table:
        cut = self._engine.run(prefixes)
        values = np.full((len(prefixes), self._vocab_size), -np.inf, np.float32)
        for row, scores in zip(values, cut.values, strict=True):
            row[self._tokens] = scores
        return Table(values, cut.shift)
