"""One beam: its live prefixes, its finished sequences, and how a step replaces them.

A step at width 2, where `$` ends a sequence. The best four extensions of the live prefixes are:

    rank  candidate     log-probability
    0     "the cat"     -0.9    stays live
    1     "the $"       -1.2    finishes, since it ranks within the width
    2     "a dog"       -1.4    stays live
    3     "a $"         -2.0    is dropped

Whatever is dropped raises `pruned_bound`, on which `optimal` and `bound` rest. A `Ranking` orders
the candidates, and a `StopRule` says when the beam is done.
"""

from collections import Counter
from collections.abc import Hashable
from itertools import compress

from beamstar.search.beam.banked import BankedRanking
from beamstar.search.beam.candidate import Outcome
from beamstar.search.beam.guidance import Guidance
from beamstar.search.beam.loop_ranking import LoopRanking
from beamstar.search.beam.ranking import Ranking
from beamstar.search.beam.state import BeamState
from beamstar.search.beam.stopping import stop_rule_for
from beamstar.search.options import BeamOptions
from beamstar.search.problem import SearchNode, SearchProblem
from beamstar.search.scorer import State
from beamstar.search.table import Extra, Table


class Beam(BeamState):
    """The beam search of transformers, step for step. See docs/methods/search.md."""

    def __init__(self, problem: SearchProblem, options: BeamOptions, width: int) -> None:
        super().__init__(problem, options, width)
        self.guidance = Guidance(problem) if problem.is_guided else None
        self.stop_rule, self.stop_reason = stop_rule_for(self), ""
        self._ranking = Ranking(self)
        if problem.start_progress.tokens_left:
            self._ranking = BankedRanking(self, self.stop_rule)
        elif self.stop_rule.name == "reply" and options.beam_width > 1:
            self._ranking = LoopRanking(self)
        self._extras: dict[int, Extra] = {}

    def read(self, table: Table, at: int, rows: range) -> None:
        """Take the candidates of some live `rows`, which start at row `at` of the table."""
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
        self._collect(table, at, rows)

    def step(self, taken: Counter[int] | None = None) -> Outcome:
        """Extend the beam. `taken` counts the tokens that earlier groups chose at this step."""
        ranked, dropped = self._ranking.rank(self, taken)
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
        unranked = self._ranking.unranked_bound
        self.raise_bound(max(unranked, -min(dropped)[0]) if dropped else unranked)
        self._advance(live, states)
        if ended:
            self._finish(ended)
        stopped = self._keep(self.stop_rule.keeps(self, ended))
        self.stop_reason = self.stop_rule.reason(self)
        return Outcome(ended, dropped, parents, stopped)

    def outputs(self) -> list[tuple[float, SearchNode]]:
        """The scored sequences, best first, or the live prefixes if nothing has finished.

        The stop rule may let prefixes that were cut at `max_length` rank among the finished.
        """
        rule = self.stop_rule
        if self.finished and not (rule.cut_competes and self.stop_reason == "max_length"):
            return self.finished
        complete = [self.problem.progress(state).complete for state in self.states]
        cut = list(compress(self.live, complete))
        competing = list(filter(rule.may_compete, cut))
        if self.finished or (competing and rule.name == "reply"):
            cut = competing
        scored = self.finished + [(self.problem.score(node), node) for node in cut]
        return sorted(scored, key=lambda pair: -pair[0])

    def contenders(self) -> list[SearchNode]:
        """The nodes that may still be, or start, an output."""
        return self.live + [node for _, node in self.finished[: self.options.n_best]]

    def bound(self) -> float:
        """A bound on the score of every finished sequence that is not among the outputs."""
        if not self.live or self.length == self.problem.max_length:
            return self.pruned_bound
        return max(self.pruned_bound, self.problem.upper_bound(self.best_log_prob(), self.length))

    def _collect(self, table: Table, at: int, rows: range) -> None:
        self._ranking.collect(self, table, at, rows)

    def _advance(self, live: list[SearchNode], parent_states: list[State]) -> None:
        self.live, self._extras = live, {}
        if self.guidance:
            self.states = self.guidance.advance(live, parent_states)
        else:
            tokens = [node.token for node in live]
            self.states = self.problem.scorer.advance(parent_states, tokens) if live else []

    def _finish(self, ended: list[SearchNode]) -> None:
        self.finished += [(self.problem.score(node), node) for node in ended]
        self.finished.sort(key=lambda pair: -pair[0])
        if self.guidance:  # Each text is listed once, in its best spelling.
            best: dict[Hashable, tuple[float, SearchNode]] = {}
            for pair in self.finished:
                best.setdefault(self.problem.identity(pair[1].tokens()), pair)
            self.finished = list(best.values())
        del self.finished[self.capacity :]

    def _keep(self, kept: list[bool] | None) -> list[SearchNode]:
        """Keep only some live prefixes, and return the others."""
        if kept is None or all(kept):
            return []
        dropped = [node for node, keep in zip(self.live, kept, strict=True) if not keep]
        if not self.stop_rule.drops_only_losers:
            self.raise_bound(max(node.log_prob for node in dropped))
        self.live, self.states = list(compress(self.live, kept)), list(compress(self.states, kept))
        return dropped
