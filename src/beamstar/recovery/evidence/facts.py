"""What an index records about one document, in the index's own entries."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeAlias

Ngram: TypeAlias = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Any part may be incomplete, as it is in an index that was pruned."""

    words: Mapping[str, int]
    """The count of each entry that the index lists on its own."""
    ngrams: Mapping[Ngram, int] = field(default_factory=dict)
    """Runs of two or more entries. Stop words that the index dropped may stand within them."""
    absent: frozenset[Ngram] = frozenset()
    """Pairs that the index has for other documents, and so would have listed for this one."""
    order: Ngram = ()
    """Entries whose first occurrences are in this order."""
    alternatives: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The words that an entry, such as a stem or a hash, may stand for."""

    def pairs(self) -> Counter[Ngram]:
        """A pair occurs at least as often as it stands in any one place of the n-grams."""
        by_place: dict[tuple[int, int], Counter[Ngram]] = {}
        for ngram, count in self.ngrams.items():
            for place, pair in enumerate(pairwise(ngram)):
                by_place.setdefault((len(ngram), place), Counter())[pair] += count
        pairs: Counter[Ngram] = Counter()
        for found in by_place.values():
            pairs |= found
        return pairs

    def counts(self) -> Counter[str]:
        """The fewest copies of each entry with which one text can hold every word and pair."""
        if not self.ngrams:
            return Counter(self.words)
        leaving, entering = Counter[str](), Counter[str]()
        successors: dict[str, list[str]] = {}
        for (first, second), count in self.pairs().items():
            leaving[first] += count
            entering[second] += count
            successors.setdefault(first, []).append(second)
        counts = Counter(self.words) | leaving | entering
        # Pairs that form a closed cycle, such as "a b" and "b a", need one more copy to start on.
        starts = [entry for entry in counts if counts[entry] > entering[entry]]
        reached = _reachable(starts, successors, set())
        for entry in sorted(counts, key=lambda entry: (entry in self.words, entry)):
            if entry not in reached:
                counts[entry] += 1
                _reachable([entry], successors, reached)
        return counts


def _reachable(starts: list[str], successors: dict[str, list[str]], reached: set[str]) -> set[str]:
    reached.update(starts)
    while starts:
        new = set(successors.get(starts.pop(), ())) - reached
        reached |= new
        starts += new
    return reached
