"""What a beam does under a grammar: it follows forced text, and closes its outputs in time.

Text that the grammar forces is written as the tokenizer spells it. Other spellings would crowd the
beam with copies of one text, so they are dropped, and go into the bound.

A prefix *fits* if a way is known to complete it within `max_length`. After `{"name": "Jo`, with
7 tokens left:

    anna    needs `",` ` "` `age` `":` ` 0` `}` and the end token: 8 in all     moves back
    ",      needs one fewer                                                    gets the slot
"""

import math
from collections.abc import Sequence

import numpy as np

from beamstar.search.beam.candidate import Candidate
from beamstar.search.beam.lookahead import ScoredState
from beamstar.search.problem import SearchNode, SearchProblem
from beamstar.search.scorer import State
from beamstar.search.table import Table


class Guidance:
    """Serves one beam."""

    def __init__(self, problem: SearchProblem) -> None:
        self.problem = problem
        self.scored: dict[SearchNode, list[ScoredState]] = {}
        """For a live prefix, its own row and those of the forced tokens after it."""
        self.closing: dict[int, Candidate] = {}
        """By live row, the first step of its completion."""
        self._best: dict[int, int] = {}  # by live row, its likeliest token, unless one is forced

    def narrow(self, table: Table, at: int, row: int, node: SearchNode, state: State) -> float:
        """Leave a live row only its forced token, if any. Returns a bound on what that drops."""
        problem, guide = self.problem, self.problem.guide(state)
        completion = guide.completion(problem.max_length - node.length - 1)
        if completion is not None:
            tokens = completion[:1] or problem.scorer.end_ids
            log_prob, token = max(zip(table.pick(at, tokens).tolist(), tokens, strict=True))
            if log_prob > -math.inf:
                self.closing[row] = (-(node.log_prob + log_prob), row, token, log_prob)
        forced = guide.forced_tokens()[:1]
        if not forced or table.pick(at, forced)[0] == -math.inf:  # Another rule may forbid it.
            self._best.update((row, int(token)) for token in table.top(at, np.zeros(1), 1).tokens)
            return -math.inf
        best = table.top(at, np.zeros(1), 2)
        other = best.log_probs[best.tokens != forced[0]].max(initial=-math.inf)
        table.allow(at, forced)
        return problem.upper_bound(node.log_prob + float(other), node.length + 1)

    def fits(self, node: SearchNode, state: State, token: int) -> bool:
        """Whether a prefix can still be completed after one more token."""
        problem = self.problem
        if token in problem.end_ids:
            return True
        (after,) = problem.scorer.advance([state], [token])
        return problem.guide(after).completion(problem.max_length - node.length - 2) is not None

    def fitting_first(
        self,
        ranked: list[Candidate],
        live: Sequence[SearchNode],
        states: Sequence[State],
        width: int,
    ) -> list[Candidate]:
        """Move back the candidates that do not fit, and put each row's closing step before them."""
        fitting, unfit, going_on = [], [], 0
        for candidate in ranked:
            _, row, token, _ = candidate
            if going_on >= width or self.fits(live[row], states[row], token):
                fitting.append(candidate)
                going_on += token not in self.problem.end_ids
            else:
                unfit.append(candidate)
        if not unfit:
            return ranked
        for row, token in self._best.items():
            if not self.fits(live[row], states[row], token):
                self.problem.overruled[live[row]] = token
        if not self.closing:
            return ranked
        closing = sorted(set(self.closing.values()) - set(fitting))
        return list(dict.fromkeys(fitting + closing + unfit))

    def advance(self, live: Sequence[SearchNode], parent_states: list[State]) -> list[State]:
        """The states of the new live prefixes. Those that were scored ahead keep their rows."""
        states = self.problem.scorer.advance(parent_states, [n.token for n in live]) if live else []
        earlier, self.scored, self.closing, self._best = self.scored, {}, {}, {}
        for place, node in enumerate(live):
            ahead = earlier[node.parent][1:] if node.parent else []
            if ahead and ahead[0].token == node.token:
                self.scored[node], states[place] = ahead, ahead[0].state
        return states
