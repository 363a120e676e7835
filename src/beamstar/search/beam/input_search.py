"""The beams that search for one input, and the result that they give."""

import math
from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from itertools import zip_longest

from beamstar.search.beam.candidate import Outcome
from beamstar.search.beam.standard import Beam
from beamstar.search.beam.stochastic import SamplingBeam
from beamstar.search.observer import Observer, Step, common_prefix
from beamstar.search.options import MAX_WIDTH, BeamOptions
from beamstar.search.problem import SearchNode, SearchProblem
from beamstar.search.result import Hypothesis, Result

SPELLINGS = 4
"""Under a grammar, one text may take this many slots of a beam, each with different tokens."""


class InputSearch:
    """The beams of one input: one, or one for each diverse group."""

    def __init__(self, problem: SearchProblem, options: BeamOptions) -> None:
        self.problem, self.options = problem, options
        self.cancelled = False
        self._earlier: list[tuple[float, SearchNode]] = []  # the outputs of narrower beams
        self._widest = options.beam_width
        if options.beam_width > 1 and options.n_best > 1 and not options.sample:
            self._widest = min(options.n_best * (SPELLINGS if problem.is_guided else 1), MAX_WIDTH)
        self._start()

    def _start(self) -> None:
        problem, options = self.problem, self.options
        kind = SamplingBeam if options.sample else Beam
        width = options.beam_width // options.groups
        self.beams = [kind(problem, options, width) for _ in range(options.groups)]
        self.open = [] if problem.is_infeasible else self.beams

    def widen(self) -> bool:
        """Start again with a wider beam, if this one was too narrow to fill the n-best list."""
        options = self.options
        if self.cancelled or options.beam_width >= self._widest:
            return False
        outputs = self._outputs()
        if not outputs or len(outputs) == options.n_best:
            return False
        if all(beam.pruned_bound == -math.inf for beam in self.beams):  # There are no more.
            return False
        width = options.n_best if options.beam_width < options.n_best else self._widest
        width = min(width + -width % options.groups, MAX_WIDTH - MAX_WIDTH % options.groups)
        if width <= options.beam_width:
            return False
        self.options, self._earlier = replace(options, beam_width=width), outputs
        self._start()
        return True

    def step(self) -> None:
        if not self.open:
            return
        taken: Counter[int] | None = Counter() if len(self.open) > 1 else None
        outcomes = []
        for beam in self.open:
            outcomes.append(beam.step(taken))
            if taken is not None:
                taken.update(node.token for node in beam.live + outcomes[-1].ended)
        if self.options.observer is not None:
            self.cancelled = self._show(self.options.observer, outcomes)
        self.open = [beam for beam in self.open if not (beam.stop_reason or self.cancelled)]

    def result(self) -> Result:
        problem = self.problem
        if problem.is_infeasible:
            return problem.result([], -math.inf, "infeasible")
        stop_reason = max(self.beams, key=lambda beam: beam.length).stop_reason
        hypotheses = [problem.hypothesis(node, score) for score, node in self._outputs()]
        unseen = min(beam.bound() for beam in self.beams)
        return problem.result(
            hypotheses, unseen, stop_reason or "cancelled", self._best_omitted(hypotheses)
        )

    def _best_omitted(self, hypotheses: list[Hypothesis]) -> float:
        """For variety, diverse groups may list a sequence in place of one that scores higher."""
        if len(self.beams) == 1:
            return -math.inf
        identity = self.problem.identity
        listed = {identity(found.tokens) for found in hypotheses if found.finished}
        finished = (pair for beam in self.beams for pair in beam.finished)
        scores = (score for score, node in finished if identity(node.tokens()) not in listed)
        return max(scores, default=-math.inf)

    def _outputs(self) -> list[tuple[float, SearchNode]]:
        # Each group's best comes before any group's second, so that a short list stays varied.
        turns = zip_longest(*(beam.outputs()[: self.options.n_best] for beam in self.beams))
        pairs = [pair for turn in turns for pair in sorted(filter(None, turn), key=self._order)]
        if self._earlier or self.problem.is_guided:  # A text's best spelling must come first.
            pairs = sorted(self._earlier + pairs, key=self._order)
        distinct: dict[Hashable, tuple[float, SearchNode]] = {}
        for pair in pairs:
            distinct.setdefault(self.problem.identity(pair[1].tokens()), pair)
        return sorted(list(distinct.values())[: self.options.n_best], key=self._order)

    def _order(self, pair: tuple[float, SearchNode]) -> tuple[bool, float]:
        """Best first. Unless the stop rule lets them compete, cut prefixes come last."""
        finished_first = not (self.beams[0].stop_rule.cut_competes or self.options.sample)
        return finished_first and pair[1].token not in self.problem.end_ids, -pair[0]

    def _show(self, observer: Observer, outcomes: list[Outcome]) -> bool:
        prefixes = self.problem.prefixes
        pruned = [
            SearchNode(outcome.parents[row], token, log_prob)
            for outcome in outcomes
            for _, row, token, log_prob in outcome.dropped[: 2 * self.options.beam_width]
        ]
        pruned += [node for outcome in outcomes for node in outcome.stopped]
        contenders = [node for beam in self.beams for node in beam.contenders()]
        contenders += [node for _, node in self._earlier]
        may_restart = self.options.beam_width < self._widest
        step = Step(
            input=self.problem.index,
            number=self.open[0].length,
            kept=prefixes([node for beam in self.open for node in beam.live]),
            pruned=prefixes(sorted(pruned, key=lambda node: -node.log_prob)),
            finished=prefixes([node for outcome in outcomes for node in outcome.ended]),
            shared=() if may_restart else common_prefix([node.tokens() for node in contenders]),
        )
        observer(step)
        return step.cancelled
