"""Which extensions of a beam are considered at a step, and in what order they get a slot."""

import math
from collections import Counter

import numpy as np

from beamstar.search.beam.candidate import Candidate
from beamstar.search.beam.state import BeamState
from beamstar.search.table import Table


class Ranking:
    """By log-probability, less a penalty for tokens that earlier diverse groups chose.

    Boosted phrases that are never finished could fill a beam with their partial-match bonuses. So a
    beam of two or more keeps its last slot for the best extension without those bonuses.
    """

    def __init__(self, beam: BeamState) -> None:
        self.unranked_bound = -math.inf
        """An upper bound on the log-probability of the extensions that `rank` last left out."""
        self._candidates: list[Candidate] = []
        self._unboosted: list[tuple[float, Candidate]] = []
        # Enough candidates that `width` of them continue, however many end.
        self._count = max(2, 1 + len(beam.problem.end_ids)) * beam.width
        # More for each row, to replace those that the diversity penalty may push down.
        self._spare = beam.options.beam_width - beam.width

    def collect(self, beam: BeamState, table: Table, at: int, rows: range) -> None:
        """Keep the best extensions of some live `rows`, which start at row `at` of the table."""
        totals = np.array([node.log_prob for node in beam.live[rows.start : rows.stop]])
        count = self._count + self._spare * len(rows)
        needed = self._count + self._spare * len(beam.live)
        if len(self._candidates) < needed:
            top = table.top(at, totals, count)
        else:  # A wide beam takes many model calls a step. Skip what earlier calls have beaten.
            self._candidates = sorted(self._candidates)[:needed]
            top = table.top_above(at, totals, count, -self._candidates[-1][0])
        keys = -(totals[top.rows] + top.log_probs)
        columns = (keys, top.rows + rows.start, top.tokens, top.log_probs)
        self._candidates += zip(*map(np.ndarray.tolist, columns), strict=True)
        if not table.hints:
            return
        for place, (row, total) in enumerate(zip(rows, totals.tolist(), strict=True), at):
            if place in table.hints and (best := table.hints[place].unboosted_best):
                log_prob = float(table.pick(place, best[:1])[0])
                if log_prob > -math.inf:
                    candidate = -(total + log_prob), row, best[0], log_prob
                    self._unboosted.append((-(total + best[1]), candidate))

    def rank(
        self, beam: BeamState, taken: Counter[int] | None
    ) -> tuple[list[Candidate], list[Candidate]]:
        """The candidates in the order in which they get a slot, and those that may get none.

        `taken` counts the tokens that earlier groups chose at this step.
        """
        ranked = self._take_best(beam)
        if taken:  # Hamming diversity (Vijayakumar et al. 2018)
            cost = beam.options.diversity
            ranked.sort(key=lambda candidate: candidate[0] + cost * taken[candidate[2]])
        unboosted, self._unboosted = self._unboosted, []
        if unboosted and beam.width > 1:
            kept = min(unboosted)[1]
            if all(candidate[1:3] != kept[1:3] for candidate in ranked[: beam.width]):
                ranked = [candidate for candidate in ranked if candidate[1:3] != kept[1:3]]
                ranked.insert(beam.width - 1, kept)
        return ranked, []

    def _take_best(self, beam: BeamState) -> list[Candidate]:
        """This step's best candidates, which do not depend on how its rows were batched."""
        candidates, self._candidates = sorted(self._candidates), []
        count = self._count + self._spare * len(beam.live)
        self.unranked_bound = -candidates[count - 1][0] if len(candidates) >= count else -math.inf
        return candidates[:count]
