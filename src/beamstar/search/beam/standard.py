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
import warnings
from collections import Counter
from collections.abc import Hashable
from itertools import compress

import numpy as np

from beamstar.errors import BeamstarWarning
from beamstar.search.beam import stopping
from beamstar.search.beam.candidate import Candidate, Outcome
from beamstar.search.beam.guidance import Guidance
from beamstar.search.options import BeamOptions
from beamstar.search.problem import SearchNode, SearchProblem
from beamstar.search.scorer import State
from beamstar.search.table import Extra, Table


class Beam:
    """The beam search of transformers, step for step. See docs/methods/search.md."""

    def __init__(self, problem: SearchProblem, options: BeamOptions, width: int) -> None:
        self.problem, self.options, self.width = problem, options, width
        self.live, self.states = [SearchNode()], [problem.start]
        self.length = 0
        self.finished: list[tuple[float, SearchNode]] = []  # best first
        self.capacity = max(width, options.n_best)
        self.guidance = Guidance(problem) if problem.is_guided else None
        self.stop = options.stop_rule(problem.scorer.stops_early)
        # Whether prefixes that are cut at `max_length` compete with finished sequences. Under a
        # constraint, an output that ends is the one that was asked for.
        self.cut_competes = self.stop != "safe" and not (
            self.stop == "auto" and problem.is_constrained
        )
        self._shuns_loops = self.stop == "auto"
        self.stop_reason = ""
        self._steps_behind = 0  # for which every prefix has scored under a full n-best list
        self.pruned_bound = -math.inf  # bounds the score of everything dropped so far
        self._likeliest_ends: list[float] = []  # their log-probabilities, under a grammar
        self._candidates: list[Candidate] = []
        self._extras: dict[int, Extra] = {}
        self._unseen = -math.inf  # bounds the log-probability of this step's other extensions
        # Enough candidates that `width` of them go on, however many end.
        self._count = max(2, 1 + len(problem.end_ids)) * width

    def read(self, table: Table, at: int, rows: range) -> None:
        """Take the candidates of some live `rows`, which stand in the table from row `at`."""
        if self.length < self.problem.min_length:
            for row in range(at, at + len(rows)):
                table.ban_early_end(row, self.problem.scorer.end_ids)
        if table.extras is not None:
            self._extras.update((row, table.extras[at + i]) for i, row in enumerate(rows))
        if self.guidance:
            for place, row in enumerate(rows, at):
                dropped = self.guidance.narrow(table, place, row, self.live[row], self.states[row])
                self.pruned_bound = max(self.pruned_bound, dropped)
        self.problem.expanded += len(rows)
        proposed = self._propose(table, at, rows)
        self._candidates += proposed

    def step(self, taken: Counter[int] | None = None) -> Outcome:
        """Extend the beam. `taken` counts the tokens that earlier groups chose at this step."""
        ranked, dropped = self._rank(taken)
        if self.guidance:
            ranked = self.guidance.fitting_first(ranked, self.live, self.states, self.width)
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
            self._finish(ended)
        hopeless = self._drop_hopeless()
        self.stop_reason = self._reason_to_stop()
        return Outcome(ended, dropped, parents, hopeless)

    def outputs(self) -> list[tuple[float, SearchNode]]:
        """The scored sequences, best first. Prefixes stand in when nothing has ended.

        Where `cut_competes`, those cut at `max_length` rank among the finished.
        """
        if self.finished and not (self.cut_competes and self.stop_reason == "max_length"):
            return self.finished
        complete = [self.problem.progress(state).complete for state in self.states]
        cut = list(compress(self.live, complete))
        if self.finished and self._shuns_loops:
            cut = [node for node in cut if not stopping.loops(node)]
        scored = self.finished + [(self.problem.score(node), node) for node in cut]
        return sorted(scored, key=lambda pair: -pair[0])

    def _finish(self, ended: list[SearchNode]) -> None:
        self.finished += [(self.problem.score(node), node) for node in ended]
        self.finished.sort(key=lambda pair: -pair[0])
        if self.guidance:  # Each text is listed once, in its best spelling.
            best: dict[Hashable, tuple[float, SearchNode]] = {}
            for pair in self.finished:
                best.setdefault(self.problem.identity(pair[1].tokens()), pair)
            self.finished = list(best.values())
            log_probs = self._likeliest_ends + [node.log_prob for node in ended]
            self._likeliest_ends = sorted(log_probs, reverse=True)[: self.options.n_best]
        del self.finished[self.capacity :]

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
        totals = np.array([node.log_prob for node in self.live[rows.start : rows.stop]])
        count, needed = (self._count + self._spare(n) for n in (len(rows), len(self.live)))
        if len(self._candidates) < needed:
            top = table.top(at, totals, count)
        else:  # A wide beam takes many calls a step. Most of a later call's best are beaten.
            self._candidates = sorted(self._candidates)[:needed]
            top = table.top_above(at, totals, count, -self._candidates[-1][0])
        keys = -(totals[top.rows] + top.log_probs)
        columns = (keys, top.rows + rows.start, top.tokens, top.log_probs)
        return list(zip(*(column.tolist() for column in columns), strict=True))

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
        self.live, self._extras = live, {}
        if self.guidance:
            self.states = self.guidance.advance(live, parent_states)
        else:
            tokens = [node.token for node in live]
            self.states = self.problem.scorer.advance(parent_states, tokens) if live else []

    def _drop_hopeless(self) -> list[SearchNode]:
        """Drop the prefixes that can never enter a full n-best list, or only by looping."""
        if len(self.finished) < self.options.n_best:
            return []
        problem, last = self.problem, self.finished[self.options.n_best - 1][0]
        if self.stop == "safe":
            most = np.array([n.log_prob for n in self.live]) + problem.headroom(self.length)
            hopeful = (problem.best_case(most, self.length) > last).tolist()
        elif self._shuns_loops and self.guidance:
            # A grammar ends even a loop in time, and what it forces is dear enough that diluting it
            # soon puts the loop ahead. So the loop must be likelier outright.
            least = self._likeliest_ends[-1]
            hopeful = [n.log_prob > least or not stopping.loops(n) for n in self.live]
        elif self._shuns_loops:
            hopeful = [problem.score(n) > last or not stopping.loops(n) for n in self.live]
        else:
            return []
        hopeless = [node for node, keep in zip(self.live, hopeful, strict=True) if not keep]
        if hopeless and self.stop != "safe":
            best = max(node.log_prob for node in hopeless)
            self.pruned_bound = max(self.pruned_bound, problem.upper_bound(best, self.length))
        self.live = list(compress(self.live, hopeful))
        self.states = list(compress(self.states, hopeful))
        return hopeless

    def _reason_to_stop(self) -> str:
        stop, problem, n_best = self.stop, self.problem, self.options.n_best
        if self.finished and self.width == 1:
            return "greedy"
        if not self.live:
            return (
                stop if stop in ("safe", "auto") and len(self.finished) >= n_best else "exhausted"
            )
        if self.length == problem.max_length:
            return "max_length"
        if len(self.finished) >= n_best:
            best, last = max(node.log_prob for node in self.live), self.finished[n_best - 1][0]
            score = self.options.score(best, self.length)
            if stop == "auto" and problem.upper_bound(best, self.length) <= last:
                return "safe"
            is_full = stop != "safe" and len(self.finished) == self.capacity
            if is_full and (stop == "first" or score <= self.finished[-1][0]):
                return stop
            self._steps_behind = self._steps_behind + 1 if score <= last else 0
        return self._reason_to_give_up()

    def _reason_to_give_up(self) -> str:
        if self.stop in ("safe", "auto") and self._steps_behind >= stopping.PATIENCE:
            return "patience"
        if self.length == stopping.LONGEST and self.problem.max_length > stopping.UNLIMITED:
            warnings.warn(
                f"the search stopped at {stopping.LONGEST:,} tokens, as it does when max_length is "
                f"over {stopping.UNLIMITED:,}",
                BeamstarWarning,
                stacklevel=2,
            )
            return "patience"
        return ""
