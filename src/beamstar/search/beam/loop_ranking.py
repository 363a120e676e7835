"""A ranking that keeps loops from taking over a beam.

A model grows surer of a loop with each copy, so a loop's variants soon hold every slot. But some
repetition is meant, as in "1,000,000,000,000". The model tells the two apart: it leaves a
repetition that it meant, with its likeliest token. So a prefix that ends in a loop

- continues only with its likeliest token, and
- ranks behind every other prefix, unless it is the best of those that loop.
"""

import math
from collections import Counter

import numpy as np

from beamstar.search.beam.candidate import Candidate
from beamstar.search.beam.ranking import Ranking
from beamstar.search.beam.state import BeamState
from beamstar.search.loops import LOOP_WINDOW, ends_in_loop
from beamstar.search.table import Table


class LoopRanking(Ranking):
    """See "Chat replies" in docs/methods/search.md."""

    def __init__(self, beam: BeamState) -> None:
        super().__init__(beam)
        self._masked_bound = -math.inf  # the likeliest extension that `collect` has forbidden

    def collect(self, beam: BeamState, table: Table, at: int, rows: range) -> None:
        for place, row in enumerate(rows, at):
            if (node := beam.live[row]).ends_in_loop():
                best = table.top(place, np.zeros(1), 2)
                second = float(best.log_probs[1:].max(initial=-math.inf))
                self._masked_bound = max(self._masked_bound, node.log_prob + second)
                table.allow(place, best.tokens[:1])
        super().collect(beam, table, at, rows)

    def rank(
        self, beam: BeamState, taken: Counter[int] | None
    ) -> tuple[list[Candidate], list[Candidate]]:
        ranked, barred = super().rank(beam, taken)
        self.unranked_bound = max(self.unranked_bound, self._masked_bound)
        self._masked_bound = -math.inf
        tails = [node.last_tokens(LOOP_WINDOW) for node in beam.live]
        last = set([c for c in ranked if ends_in_loop([*tails[c[1]], c[2]])][1:])
        return sorted(ranked, key=last.__contains__), barred
