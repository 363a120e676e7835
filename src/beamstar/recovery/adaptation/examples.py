"""Known texts of an index's kind, and the model that they give to each bag."""

import os
import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import cast

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.io.texts import read_texts
from beamstar.ngram.model import NgramModel
from beamstar.recovery.adaptation.adapted import NO_EXAMPLES, NO_SHARED_WORD, Adapted
from beamstar.recovery.adaptation.fitting import FittedWeights, fit_weights
from beamstar.recovery.adaptation.index import FIRST_WORD, ExampleIndex
from beamstar.recovery.adaptation.merging import worthwhile
from beamstar.recovery.adaptation.model import bag_model
from beamstar.recovery.adaptation.tokens import Tokenizations, is_scored, word_of
from beamstar.recovery.bag.lexicon import has_end_mark
from beamstar.recovery.bag.readings import Readings
from beamstar.recovery.graph.automaton import NONE
from beamstar.recovery.options import ExampleSource

_NEIGHBOURS = 8  # The examples that tell a hidden length, and where loose marks go.
_MOST_TOKENS = 15_000  # With four readings each, they are still numbered in 16 bits.


class Examples:
    """Adapts a model to some texts, anew for each bag. Threads can share it."""

    def __init__(self, lm: NgramModel, texts: Sequence[str]) -> None:
        self.texts, self._lm, self._tokenizations = texts, lm, Tokenizations(lm, texts)
        self._fitted: dict[int, tuple[ExampleIndex, FittedWeights]] = {}
        self._lock = threading.Lock()

    def _fitted_for(self, tokens: list[str]) -> tuple[ExampleIndex, FittedWeights]:
        way = self._tokenizations.best_for(tokens)
        with self._lock:
            if way not in self._fitted:
                index = ExampleIndex(self._lm, self._tokenizations.cut(way))
                self._fitted[way] = index, fit_weights(index)
            return self._fitted[way]

    def adapt(
        self,
        counts: Mapping[str, int],
        fillers: Sequence[str] = (),
        alternatives: Mapping[str, Sequence[str]] | None = None,
        scale: float = 1.0,
    ) -> Adapted:
        """The model for a bag of these entries, between which `fillers` may stand.

        An entry that has `alternatives` stands for one of those words. `scale` multiplies
        each bonus.
        """
        if self._tokenizations.is_empty:
            return Adapted(self._lm, (NO_EXAMPLES,))
        spellings = {entry: (alternatives or {}).get(entry) or (entry,) for entry in sorted(counts)}
        held = sorted(set[str]().union(*spellings.values()))
        if len(held) + len(fillers) > _MOST_TOKENS:
            return Adapted(self._lm, ("the bag may hold too many words to use the examples",))
        entry_of: dict[str, int] = {}
        copies = [0] * (len(counts) + 1)  # The last entry is that of the fillers.
        for entry, (text, tokens) in enumerate(spellings.items()):
            words = [word_of(token) for token in tokens if is_scored(self._lm, token)]
            if entries := [entry_of.setdefault(word, entry) for word in words]:
                copies[entries[0]] += counts[text]  # `The` and `the` are one entry.
        if not entry_of:
            return Adapted(self._lm)
        for word in map(word_of, fillers):
            entry_of.setdefault(word, len(counts))

        index, weights = self._fitted_for([*held, *fillers])
        bag = index.bag_words(list(entry_of), entry_of.values(), copies)
        near = index.nearest(bag)
        if not len(near.examples):
            return Adapted(self._lm, (NO_SHARED_WORD,))
        ends = sum(counts[t] for t in counts if not t[-1].isalnum() and has_end_mark(t))
        table, features = index.features(bag, near, by_sentence=ends > 1)
        bonus = np.einsum("ij,j", features, scale * weights.for_bag(near.overlap[0]))
        number = {word: number for number, word in enumerate(entry_of, FIRST_WORD)}
        numbers = {token: number.get(word_of(token), NONE) for token in (*held, *fillers)}
        readings, bonuses = Readings(self._lm, set(held)), worthwhile(table, bonus, len(bag.id))
        nearest = zip(*(column[:_NEIGHBOURS].tolist() for column in near), strict=True)
        return Adapted(
            bag_model(self._lm, numbers, readings, bonuses),
            neighbours=[(index.tokens[example], overlap) for example, overlap in nearest],
        )


def load_examples(lm: NgramModel, source: ExampleSource) -> Examples:
    """The examples that checked options name."""
    if not isinstance(source, str | os.PathLike):
        return _cached(lm, cast(tuple[str, ...], source))
    if source != "-" and not os.path.exists(source):
        raise BeamstarError(
            f"{os.fspath(source):.80}: no such file; examples are a file, or a list of texts"
        )
    return _cached(lm, tuple(read_texts(source)))


_cached = lru_cache(2)(Examples)  # So that a loop over `recover` fits the weights once.
