"""Where the examples put the marks that the model skips, such as the colons of a log."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from beamstar.recovery.adaptation.shapes import coarse_shape
from beamstar.recovery.adaptation.tokens import ExampleToken, word_of
from beamstar.recovery.graph.automaton import Integers
from beamstar.recovery.problem import PathSpelling
from beamstar.recovery.result import SpelledDocument

MarkContext: TypeAlias = tuple[str | None, str | None]
"""The words on both sides of a gap: "" at an end of the text, and None for any word."""


def _contexts(left: str, right: str) -> Iterator[tuple[MarkContext, int]]:
    """Each way to describe a gap, with its votes. A number is described by its shape."""
    left, right = (coarse_shape(w) if any(map(str.isdigit, w)) else w for w in (left, right))
    yield (left, right), 4
    yield (left, None), 1
    yield (None, right), 1


class MarksFromExamples(NamedTuple):
    """Spells a path with its loose marks in the gaps that are most like theirs in the examples."""

    spell: PathSpelling
    neighbours: Sequence[tuple[Sequence[ExampleToken], float]]  # with their overlaps

    def __call__(
        self, path: Integers, pauses: Mapping[int, str] | None = None
    ) -> Iterator[SpelledDocument]:
        tokens = next(self.spell(path)).tokens
        words = [word_of(token.text) for token in tokens if token.is_scored]
        marks = "".join(token.text for token in tokens if not token.is_scored)
        return self.spell(path, {**(pauses or {}), **self._pauses(words, marks)})

    def _pauses(self, words: Iterable[str], marks: str) -> dict[int, str]:
        votes, candidates = self._votes(), []
        unseen = 2 * self.neighbours[0][1] ** 2  # So that a rare context counts for less.
        for gap, (left, right) in enumerate(pairwise(["", *words, ""]), -1):
            shares: dict[str, float] = defaultdict(float)
            for context, weight in _contexts(left, right):
                for run, count in votes[context].items():
                    shares[run] += weight * count / (sum(votes[context].values()) + unseen)
            candidates += [(shares.get("", 0) - share, gap, run) for run, share in shares.items()]
        unplaced, pauses = Counter(marks), dict[int, str]()
        for doubt, gap, run in sorted(candidates):
            if doubt < 0 and gap not in pauses and Counter(run) <= unplaced:
                pauses[gap] = run
                unplaced -= Counter(run)
        return pauses

    def _votes(self) -> dict[MarkContext, dict[str, float]]:
        """For each context, the weight of each run of marks in it. End marks are left out."""
        votes: dict[MarkContext, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for tokens, overlap in self.neighbours:
            left = run = ""
            for token in (*tokens, ExampleToken("", True, False)):
                if token.is_scored:
                    for context, _ in _contexts(left, token.word):
                        votes[context][run] += overlap**2
                    left, run = token.word, ""
                elif not token.ends_sentence:
                    run += token.word
        return votes
