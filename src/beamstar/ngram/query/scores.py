"""The scores of a batch of sentences, and the perplexity of many batches."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.ngram.arrays import Floats, Ints
from beamstar.ngram.trie import UNKNOWN


class ScoredBatch(NamedTuple):
    """Sentences end to end, each between its markers. A `<s>` is history only, and scores 0."""

    ids: Ints
    """Each word's id."""
    starts: Ints
    """Where each sentence starts, and then where the last one ends."""
    log_probs: Floats
    """Each word's score."""
    orders: Ints
    """The length of the n-gram that gave each score."""

    def totals(self) -> Floats:
        """Each sentence's score."""
        return np.add.reduceat(self.log_probs, self.starts[:-1])

    def tokens(self) -> Ints:
        """How many words each sentence has, with its `</s>`."""
        return np.diff(self.starts) - 1

    def unknown(self) -> Ints:
        """How many of each sentence's words are unknown."""
        return np.add.reduceat(self.ids == UNKNOWN, self.starts[:-1], dtype=np.int64)


def perplexity(log_prob: float, tokens: int) -> float:
    return math.exp(min(-log_prob / tokens, 700))


@dataclass
class PerplexityTotals:
    """Sums over the sentences that have a word. Their `</s>` counts as a token."""

    log_prob: float = 0.0
    tokens: int = 0
    unknown: int = 0
    unknown_log_prob: float = 0.0

    def add(self, scores: ScoredBatch) -> None:
        lengths = scores.tokens()
        is_unknown = scores.ids == UNKNOWN
        self.log_prob += float(scores.totals()[lengths > 1].sum())
        self.tokens += int(lengths[lengths > 1].sum())
        self.unknown += int(is_unknown.sum())
        self.unknown_log_prob += float(scores.log_probs[is_unknown].sum())

    def perplexity(self, with_unknown: bool = True) -> float:
        if not self.tokens:
            raise BeamstarError("perplexity needs a sentence with a word")
        if with_unknown:
            return perplexity(self.log_prob, self.tokens)
        return perplexity(self.log_prob - self.unknown_log_prob, self.tokens - self.unknown)
