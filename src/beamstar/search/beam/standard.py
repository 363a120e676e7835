"""One beam: its live prefixes, its finished sequences, and how a step replaces them.

A step at width 2, where `$` ends a sequence. The best four extensions of the live prefixes are:

    rank  candidate     log-probability
    0     "the cat"     -0.9    stays live
    1     "the $"       -1.2    finishes, since it ranks within the width
    2     "a dog"       -1.4    stays live
    3     "a $"         -2.0    is dropped

Whatever is dropped raises `pruned_bound`, on which `optimal` and `bound` rest.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from beamstar.search.options import BeamOptions
from beamstar.search.problem import SearchNode, SearchProblem
from beamstar.search.scorer import State
from beamstar.search.table import Extra, Table

Candidate: TypeAlias = tuple[float, int, int, float]
"""Minus the rank key, the live row, the token, and its log-probability: best sorts first."""


class Outcome(NamedTuple):
    """What a step did besides keeping `live`. `dropped` extends `parents`."""

    ended: list[SearchNode]
    dropped: list[Candidate]
    parents: list[SearchNode]
    hopeless: Sequence[SearchNode] = ()


class Beam:
    """The beam search of transformers, step for step. See docs/methods/search.md."""

    def __init__(self, problem: SearchProblem, options: BeamOptions, width: int) -> None:
        self.problem, self.options, self.width = problem, options, width
        self.live, self.states = [SearchNode()], [problem.start]
        self.length = 0
        self.finished: list[tuple[float, SearchNode]] = []  # best first
        self.capacity = max(width, options.n_best)
        self.stop_reason = ""
        self.pruned_bound = -math.inf  # bounds the score of everything dropped so far
        self._candidates: list[Candidate] = []
        self._extras: dict[int, Extra] = {}
        self._unseen = -math.inf  # bounds the log-probability of this step's other extensions
        # Enough candidates that `width` of them go on, however many end.
        self._count = max(2, 1 + len(problem.end_ids)) * width

    def read(self, table: Table, at: int, rows: range) -> None:
        """Take the candidates of some live `rows`, which stand in the table from row `at`."""
        if self.length < self.problem.min_length:
            for row in range(at, at + len(rows)):
                table.ban(row, self.problem.scorer.end_ids)
        if table.extras is not None:
            self._extras.update((row, table.extras[at + i]) for i, row in enumerate(rows))
        self.problem.expanded += len(rows)
        self._candidates += self._propose(table, at, rows)

    def step(self, taken: Counter[int] | None = None) -> Outcome:
        """Extend the beam. `taken` counts the tokens that earlier groups chose at this step."""
        ranked, dropped = self._rank(taken)
        parents, end_ids, extra = self.live, self.problem.end_ids, self._extras.get
        live: list[SearchNode] = []
        states, ended = [], []
        for rank, candidate in enumerate(ranked):
            _, row, token, log_prob = candidate
            if token in end_ids and rank < self.width:
                ended.append(SearchNode(parents[row], token, log_prob, extra(row)))
            elif token not in end_ids and len(live) < self.width:
                live.append(SearchNode(parents[row], token, log_prob, extra(row)))
                states.append(self.states[row])
            else:
                dropped.append(candidate)
        self.length += 1
        best_dropped = max(self._unseen, -min(dropped)[0]) if dropped else self._unseen
        self.pruned_bound = max(
            self.pruned_bound, self.problem.upper_bound(best_dropped, self.length)
        )
        self._advance(live, states)
        if ended:
            self.finished += [(self.problem.score(node), node) for node in ended]
            self.finished.sort(key=lambda pair: -pair[0])
            del self.finished[self.capacity :]
        hopeless = self._drop_hopeless()
        self.stop_reason = self._reason_to_stop()
        return Outcome(ended, dropped, parents, hopeless)

    def outputs(self) -> list[tuple[float, SearchNode]]:
        """The scored sequences, best first. Prefixes stand in when nothing has ended.

        Under the stop rules of transformers, those cut at `max_length` compete with the finished.
        """
        compete = self.stop_reason == "max_length" and self.options.stop != "safe"
        if self.finished and not compete:
            return self.finished
        complete = [self.problem.progress(state).complete for state in self.states]
        cut = compress(self.live, complete)
        scored = self.finished + [(self.problem.score(node), node) for node in cut]
        return sorted(scored, key=lambda pair: -pair[0])

    def contenders(self) -> list[SearchNode]:
        """The nodes that may still be, or start, an output."""
        return self.live + [node for _, node in self.finished[: self.options.n_best]]

    def bound(self) -> float:
        """A bound on the score of every finished sequence that is not among the outputs."""
        if not self.live or self.length == self.problem.max_length:
            return self.pruned_bound
        best = max(node.log_prob for node in self.live)
        return max(self.pruned_bound, self.problem.upper_bound(best, self.length))

    def _propose(self, table: Table, at: int, rows: range) -> list[Candidate]:
        totals = [node.log_prob for node in self.live[rows.start : rows.stop]]
        count = self._count + self._spare(len(rows))
        top = table.top(at, np.array(totals), count)
        return [
            (-(totals[row] + log_prob), rows.start + row, token, log_prob)
            for row, token, log_prob in zip(*map(np.ndarray.tolist, top), strict=True)
        ]

    def _spare(self, rows: int) -> int:
        """Further candidates, in place of those that other groups' choices may push down."""
        return (self.options.beam_width - self.width) * rows

    def _rank(self, taken: Counter[int] | None) -> tuple[list[Candidate], list[Candidate]]:
        """The candidates in the order in which they get a slot, and those that may get none."""
        ranked = self._take_best(sorted(self._candidates))
        if taken:  # Hamming diversity (Vijayakumar et al. 2018)
            cost = self.options.diversity
            ranked.sort(key=lambda candidate: candidate[0] + cost * taken[candidate[2]])
        return ranked, []

    def _take_best(self, candidates: list[Candidate]) -> list[Candidate]:
        """Of this step's sorted candidates, those that one model call would have given."""
        count, self._candidates = self._count + self._spare(len(self.live)), []
        self._unseen = -candidates[count - 1][0] if len(candidates) >= count else -math.inf
        return candidates[:count]

    def _advance(self, live: list[SearchNode], parent_states: list[State]) -> None:
        tokens = [node.token for node in live]
        self.live = live
        self.states = self.problem.scorer.advance(parent_states, tokens) if live else []
        self._extras = {}

    def _drop_hopeless(self) -> list[SearchNode]:
        """The `safe` rule, row by row: drop the prefixes that can never enter the n-best list."""
        if self.options.stop != "safe" or len(self.finished) < self.options.n_best:
            return []
        last = self.finished[self.options.n_best - 1][0]
        hopeful = [
            self.problem.upper_bound(node.log_prob, self.length) > last for node in self.live
        ]
        hopeless = [node for node, keep in zip(self.live, hopeful, strict=True) if not keep]
        self.live = list(compress(self.live, hopeful))
        self.states = list(compress(self.states, hopeful))
        return hopeless

    def _reason_to_stop(self) -> str:
        stop, full = self.options.stop, len(self.finished) == self.capacity
        if self.finished and self.width == 1:
            return "greedy"
        if not self.live:
            safe = stop == "safe" and len(self.finished) >= self.options.n_best
            return "safe" if safe else "exhausted"
        if self.length == self.problem.max_length:
            return "max_length"
        if full and stop == "first":
            return stop
        if full and stop == "transformers":
            best = max(map(self.problem.score, self.live))
            return stop if best <= self.finished[-1][0] else ""
        return ""
