"""How much of an original came back. Tokens are compared without case."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from beamstar._support.bleu import bleu_of
from beamstar.auditing.records import DocumentMeasures, Figures, Overlap
from beamstar.ngram.text import fold

SHORTEST_RUN = 3
"""Matching runs of fewer words are not listed."""

_ORDERS = range(1, 5)


def matching_lengths(tokens: Sequence[str], original: Sequence[str]) -> list[int]:
    """For each position, the longest run of tokens from there that occurs in `original`."""
    if tokens == original:  # As a whole book is, where an index keeps positions.
        return list(range(len(tokens), 0, -1))
    positions = defaultdict(list)
    for position, token in enumerate(original):
        positions[token].append(position)
    lengths, after = [], dict[int, int]()
    for token in reversed(tokens):
        after = {position: after.get(position + 1, 0) + 1 for position in positions.get(token, ())}
        lengths.append(max(after.values(), default=0))
    return lengths[::-1]


def _matches(tokens: Sequence[str], original: Sequence[str], order: int) -> int:
    """The n-grams of `tokens` that `original` has, each at most as often as it has them."""
    left: dict[tuple[str, ...], int] = {}
    for ngram in zip(*[original[start:] for start in range(order)], strict=False):
        left[ngram] = left.get(ngram, 0) + 1
    found = 0
    for ngram in zip(*[tokens[start:] for start in range(order)], strict=False):
        if left.get(ngram):
            left[ngram] -= 1
            found += 1
    return found


def compare(tokens: Sequence[str], original: Sequence[str], lengths: Sequence[int]) -> Overlap:
    """The measures of one folded text, whose `matching_lengths` are `lengths`."""
    longest = max(lengths, default=0)
    return {
        "exact": list(tokens) == list(original),
        "longest_run": longest,
        "matches": [_matches(tokens, original, n) if n <= longest else 0 for n in _ORDERS],
        "length": len(tokens),
    }


def matching_runs(lengths: list[int], original: Sequence[str]) -> list[list[int]]:
    """The spans that occur in `original`, without overlap, from their `matching_lengths`."""
    runs, end = [], 0
    peak = lengths.index(max(lengths)) if lengths else 0
    for position, length in enumerate(lengths):
        if position < peak:  # Do not cut into the longest run.
            length = min(length, peak - position)
        if position >= end and length >= min(SHORTEST_RUN, max(len(original), 1)):
            runs.append([position, end := position + length])
    return runs


def measure(
    tokens: Sequence[str], inserted: Sequence[int], original: Sequence[str]
) -> DocumentMeasures:
    """A recovery's measures, and as `baseline` those of the index's words in a random order."""
    tokens, original, guessed = list(map(fold, tokens)), list(map(fold, original)), set(inserted)
    shuffled = sorted(token for position, token in enumerate(tokens) if position not in guessed)
    random.Random(ascii(shuffled)).shuffle(shuffled)
    lengths = matching_lengths(tokens, original)
    found, alone = compare(tokens, original, lengths), OverlapTotals()
    alone.add(found, len(original))
    return {
        "bleu": alone.bleu(),
        **found,
        "runs": matching_runs(lengths, original),
        "original_length": len(original),
        "baseline": compare(shuffled, original, matching_lengths(shuffled, original)),
    }


@lru_cache(4096)  # Short documents have few distinct sums.
def _bleu(*sums: int) -> float:
    return bleu_of(sums, effective_order=True)


@dataclass
class OverlapTotals:
    """Sums of `compare`'s measures over documents."""

    documents: int = 0
    exact: int = 0
    longest_run: int = 0
    sum_of_runs: int = 0
    original_length: int = 0
    matches: list[int] = field(default_factory=lambda: [0] * len(_ORDERS))
    ngrams: list[int] = field(default_factory=lambda: [0] * len(_ORDERS))

    def add(self, measures: Overlap, original_length: int) -> None:
        self.documents += 1
        self.exact += measures["exact"]
        self.longest_run = max(self.longest_run, measures["longest_run"])
        self.sum_of_runs += measures["longest_run"]
        self.original_length += original_length
        for position, matches in enumerate(measures["matches"]):
            self.matches[position] += matches
            self.ngrams[position] += max(0, measures["length"] - position)

    def bleu(self) -> float:
        """sacrebleu's corpus BLEU, over as many orders as the texts are long enough for."""
        return _bleu(self.ngrams[0], self.original_length, *self.matches, *self.ngrams)

    def to_dict(self) -> Figures:
        documents = max(1, self.documents)
        return {
            "bleu": self.bleu(),
            "exact": self.exact / documents,
            "longest_run": self.longest_run,
            "mean_longest_run": self.sum_of_runs / documents,
        }
