"""Phrases that a line's output must hold, where its sentences are decoded one by one."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from beamstar.search.result import Result
from beamstar.search.scorer import Scorer
from beamstar.steering.constrain import constrain

Search: TypeAlias = Callable[[Scorer, list[str]], Iterable[Result]]


class _Sentence(str):
    """An input with the sets of phrases that its output must meet. Two may have the same text."""

    sets: list[list[str]]


class RequiredInLine(NamedTuple):
    """A phrase of each of the `sets` must stand in some sentence. `scorer` does not ask for it."""

    scorer: Scorer
    sets: Sequence[list[str]]

    def decode(self, inputs: list[str], search: Search) -> list[Result]:
        """Each sentence's result. Each set in turn goes where it lowers the score least."""
        scorer = constrain(self.scorer, one_of=lambda sentence: sentence.sets)
        results = list(search(self.scorer, inputs))
        placed: list[list[list[str]]] = [[] for _ in inputs]
        for phrases in self.sets:
            if not all(result.hypotheses for result in results):  # The line has no output.
                break
            sentences = list(map(_Sentence, inputs))
            for sentence, own in zip(sentences, placed, strict=True):
                sentence.sets = [*own, phrases]
            tried = list(search(scorer, [*sentences]))
            best = max(range(len(inputs)), key=lambda at: _gain(results[at], tried[at]))
            results[best], placed[best] = tried[best], sentences[best].sets
        return results


def _gain(before: Result, after: Result) -> tuple[bool, float]:
    if not after.hypotheses:
        return False, -math.inf
    return after.hypotheses[0].finished, after.hypotheses[0].score - before.hypotheses[0].score
