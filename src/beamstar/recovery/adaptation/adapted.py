"""What the examples say about one bag."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from beamstar.ngram.model import NgramModel
from beamstar.recovery.adaptation.marks import MarksFromExamples
from beamstar.recovery.adaptation.tokens import ExampleToken
from beamstar.recovery.problem import RecoveryProblem

NO_EXAMPLES = "the examples have no words, so they were not used"
NO_SHARED_WORD = "the examples share no word with this bag, so they were not used"

# A hidden length is a weighted mean of what the usual estimate and the nearest examples say.
_LENGTH_POWER, _USUAL_LENGTH_WEIGHT = 2, 0.005
_LENGTH_GROWTH = 0.5  # An example's hidden words are scaled by this power of the ratio of sizes.


class BagModel(NgramModel):
    """A model that examples adapted to one bag. Its scores are not normalised."""


class Adapted(NamedTuple):
    """Without examples, it holds the user's model alone."""

    lm: NgramModel
    notes: tuple[str, ...] = ()
    neighbours: Sequence[tuple[Sequence[ExampleToken], float]] = ()
    """The nearest examples, each with its overlap with the bag."""

    def length(self, held: int, usual: int, dropped: Iterable[str], *, presence: bool) -> int:
        """The length of a document of which the index holds so many words.

        `usual` is the estimate without examples. The index leaves out the `dropped` words, and
        with `presence` every repeat.
        """
        total, weights, stop_words = usual * _USUAL_LENGTH_WEIGHT, _USUAL_LENGTH_WEIGHT, {*dropped}
        for tokens, overlap in self.neighbours:
            words = [token.word for token in tokens if token.is_scored]
            kept = [word for word in words if word not in stop_words]
            own, weight = max(1, len(set(kept) if presence else kept)), overlap**_LENGTH_POWER
            total += weight * (held + (len(words) - own) * (held / own) ** _LENGTH_GROWTH)
            weights += weight
        return round(total / weights)

    def with_marks(self, problem: RecoveryProblem) -> RecoveryProblem:
        """`problem`, spelled with its loose marks where the examples have such marks."""
        if all(token.is_scored for tokens, _ in self.neighbours for token in tokens):
            return problem
        return replace(problem, spell=MarksFromExamples(problem.spell, self.neighbours))
