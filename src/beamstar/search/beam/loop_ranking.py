"""A ranking that keeps loops from taking over a beam.

A model grows surer of a loop with each copy, so a loop's variants soon hold every slot. But some
repetition is meant, as in "1,000,000,000,000", and the model then grows readier to leave it. So a
prefix that ends in a loop

- continues with its likeliest token,
- also with its second, if that is no end token, and is likelier than every second token earlier in
  the loop, and
- ranks behind every other prefix, unless it is the best of those that loop.
"""

import math
from collections import Counter

import numpy as np

from beamstar.search.beam.candidate import Candidate
from beamstar.search.beam.ranking import Ranking
from beamstar.search.beam.state import BeamState
from beamstar.search.loops import LOOP_WINDOW, ends_in_loop
from beamstar.search.problem import SearchNode
from beamstar.search.table import Table


class LoopRanking(Ranking):
    """See "Chat replies" in docs/methods/search.md."""

    def __init__(self, beam: BeamState) -> None:
        super().__init__(beam)
        self._masked_bound = -math.inf  # the likeliest extension that `collect` has forbidden
        self._best_exits: dict[SearchNode | None, float] = {}
        """For each prefix that loops, the best log-probability of a token that left the loop."""

    def collect(self, beam: BeamState, table: Table, at: int, rows: range) -> None:
        for place, row in enumerate(rows, at):
            if (node := beam.live[row]).ends_in_loop():
                self._restrict(node, table, place, beam.problem.end_ids)
        super().collect(beam, table, at, rows)

    def rank(
        self, beam: BeamState, taken: Counter[int] | None
    ) -> tuple[list[Candidate], list[Candidate]]:
        ranked, barred = super().rank(beam, taken)
        self.unranked_bound = max(self.unranked_bound, self._masked_bound)
        self._masked_bound = -math.inf
        self._best_exits = {n: self._best_exits[n] for n in beam.live if n in self._best_exits}
        tails = [node.last_tokens(LOOP_WINDOW) for node in beam.live]
        last = set([c for c in ranked if ends_in_loop([*tails[c[1]], c[2]])][1:])
        return sorted(ranked, key=last.__contains__), barred

    def _restrict(self, node: SearchNode, table: Table, row: int, ends: frozenset[int]) -> None:
        top = table.top(row, np.zeros(1), 3)
        log_probs = [*top.log_probs.tolist(), *[-math.inf] * 3]
        best_exit, count = self._best_exits.get(node.parent, -math.inf), 1
        if log_probs[1] > best_exit and int(top.tokens[1]) not in ends:
            best_exit, count = log_probs[1], 2
        self._best_exits[node] = best_exit
        self._masked_bound = max(self._masked_bound, node.log_prob + log_probs[count])
        table.allow(row, top.tokens[:count])
