"""When a beam stops, and which prefixes it drops before then: one class for each `stop` option.

With `alpha` above 0, each further near-certain token raises a prefix's normalised score. A neural
model is nearly certain of a loop's tokens, so far past the natural end the loop scores best:

    "Das Kabinett hat den Bericht veröffentlicht. $"                    -1.05   finished
    "Das Kabinett hat den Bericht veröffentlicht. &#160;"               -1.62
    "Das Kabinett hat den Bericht veröffentlicht. &#160; ... &#160;"    -0.98   nine times

`safe` returns that loop. `auto` stops where transformers does, or sooner where `safe` can, and
drops a prefix that loops while it scores below the n-best list. `reply` also limits how
long a choice stays open.
"""

import warnings
from abc import ABC, abstractmethod

import numpy as np

from beamstar.errors import BeamstarWarning
from beamstar.search.beam.state import BeamState
from beamstar.search.problem import SearchNode

PATIENCE = 2000
"""`safe` and `auto` give up after every prefix has scored below the n-best list for so long."""
UNLIMITED, LONGEST = 1_000_000, 10_000
"""A `max_length` over the first stands for no limit. The beam then gives up at the second."""
DELAY = 6
"""Under `reply`, an output's first n tokens are settled at step `2 * n + DELAY`."""


class StopRule(ABC):
    """Serves one beam."""

    name: str
    drops_prefixes = False
    """Whether a beam that empties with a full n-best list has met the rule."""
    drops_only_losers = False
    """Whether what `keeps` rejects is proved not to enter the n-best list."""

    def __init__(self, beam: BeamState) -> None:
        self.cut_competes = True
        """Whether prefixes that are cut at `max_length` compete with finished sequences."""

    def keeps(self, beam: BeamState, ended: list[SearchNode]) -> list[bool] | None:
        """For each live prefix, whether it stays; None keeps all. `ended` have just finished."""
        return None

    def may_compete(self, cut: SearchNode) -> bool:
        """Whether a prefix that was cut at `max_length` may be listed beside finished ones."""
        return True

    def reason(self, beam: BeamState) -> str:
        """Why the beam stops after this step. It is empty if the beam continues."""
        if beam.finished and beam.width == 1:
            return "greedy"
        cutoff = beam.cutoff()
        if not beam.live:
            return self.name if self.drops_prefixes and cutoff is not None else "exhausted"
        if beam.length == beam.problem.max_length:
            return "max_length"
        if cutoff is None:
            return give_up_reason(beam)
        return self._reason(beam, cutoff) or give_up_reason(beam)

    @abstractmethod
    def _reason(self, beam: BeamState, cutoff: float) -> str:
        """`reason` for a beam that could continue, and whose full n-best list ends at `cutoff`."""


class FirstRule(StopRule):
    """Stops once `beam_width` sequences have finished."""

    name = "first"

    def _reason(self, beam: BeamState, cutoff: float) -> str:
        return self.name if len(beam.finished) == beam.capacity else ""


class TransformersRule(StopRule):
    """As `first`, but only once no prefix at its present length beats the worst of them."""

    name = "transformers"

    def _reason(self, beam: BeamState, cutoff: float) -> str:
        return self.name if _transformers_stops(beam) else ""


class SafeRule(StopRule):
    """Drops each prefix that cannot enter the n-best list at any length, until none is left."""

    name, drops_prefixes, drops_only_losers = "safe", True, True

    def __init__(self, beam: BeamState) -> None:
        super().__init__(beam)
        self.cut_competes = False
        self._steps_behind = 0

    def keeps(self, beam: BeamState, ended: list[SearchNode]) -> list[bool] | None:
        if (cutoff := beam.cutoff()) is None:
            return None
        most = np.array([node.log_prob for node in beam.live]) + beam.problem.headroom(beam.length)
        return (beam.problem.best_case(most, beam.length) > cutoff).tolist()

    def _reason(self, beam: BeamState, cutoff: float) -> str:
        is_behind = beam.options.score(beam.best_log_prob(), beam.length) <= cutoff
        self._steps_behind = self._steps_behind + 1 if is_behind else 0
        return "patience" if self._steps_behind >= PATIENCE else ""


class AutoRule(SafeRule):
    """Stops as soon as `safe` or `transformers` would, and drops only prefixes that loop."""

    name, drops_only_losers = "auto", False

    def __init__(self, beam: BeamState) -> None:
        super().__init__(beam)
        # Under a constraint, the user wants an output that ends.
        self.cut_competes = not beam.problem.is_constrained
        self._finished_log_probs: list[float] = []  # the `n_best` highest, under a grammar

    def keeps(self, beam: BeamState, ended: list[SearchNode]) -> list[bool] | None:
        if ended and beam.problem.is_guided:
            log_probs = self._finished_log_probs + [node.log_prob for node in ended]
            self._finished_log_probs = sorted(log_probs, reverse=True)[: beam.options.n_best]
        if (cutoff := beam.cutoff()) is None:
            return None
        if beam.problem.is_guided:
            # Forced tokens are often unlikely, so a loop soon raises the normalised score above
            # that of a proper output. Under a grammar, compare plain log-probabilities instead.
            least = self._finished_log_probs[-1]
            return [node.log_prob > least or not node.ends_in_loop() for node in beam.live]
        return [beam.problem.score(node) > cutoff or not node.ends_in_loop() for node in beam.live]

    def may_compete(self, cut: SearchNode) -> bool:
        return not cut.ends_in_loop()

    def _reason(self, beam: BeamState, cutoff: float) -> str:
        if beam.problem.upper_bound(beam.best_log_prob(), beam.length) <= cutoff:
            return "safe"
        return self.name if _transformers_stops(beam) else super()._reason(beam, cutoff)


class ReplyRule(AutoRule):
    """`auto`, with each choice made within a bounded delay, as in a streaming Viterbi decoder.

    The *leader* is the best-scoring of the finished sequences and of the prefixes that do not
    loop. At step `2 * n + DELAY`, whatever differs from it in the first n tokens is dropped. So the
    output streams, and a search whose output has n tokens takes at most that many steps.
    """

    name = "reply"

    def keeps(self, beam: BeamState, ended: list[SearchNode]) -> list[bool] | None:
        kept = super().keeps(beam, ended) or [True] * len(beam.live)
        loops, settled = [node.ends_in_loop() for node in beam.live], (beam.length - DELAY) // 2
        if not self._can_settle(beam):
            longest = max((n.length for _, n in beam.finished[: beam.options.n_best]), default=0)
            is_late = beam.cutoff() is not None and settled >= longest
            return [keep and not (is_late and loop) for keep, loop in zip(kept, loops, strict=True)]
        rivals = [node for _, node in beam.finished[:1]]
        rivals += [node for node, loop in zip(beam.live, loops, strict=True) if not loop]
        if not rivals:
            return kept
        leader = max(rivals, key=beam.problem.score)
        stem = leader.ancestor(settled)
        if beam.finished and beam.finished[0][1].ancestor(settled) is not stem:
            beam.drop_finished()
        return [
            keep and node.ancestor(settled) is stem and self._may_overtake(beam, node, leader)
            for keep, node in zip(kept, beam.live, strict=True)
        ]

    @staticmethod
    def _can_settle(beam: BeamState) -> bool:
        """Whether one output is wanted, and the score of each prefix says what it is worth.

        A prefix that has yet to meet a constraint has yet to pay for it, and may never end.
        """
        options, problem = beam.options, beam.problem
        if options.n_best > 1 or options.groups > 1 or problem.is_guided:
            return False
        return all(problem.progress(state).complete for state in beam.states)

    @staticmethod
    def _may_overtake(beam: BeamState, node: SearchNode, leader: SearchNode) -> bool:
        """Whether a prefix could pass a finished leader before that is settled."""
        problem, score = beam.problem, beam.options.score
        if leader.token not in problem.end_ids:
            return True
        most = node.log_prob + problem.headroom(node.length)
        last = min(2 * leader.length + DELAY, problem.max_length)
        return max(score(most, node.length), score(most, last)) > problem.score(leader)


_RULES: dict[str, type[StopRule]] = {
    rule.name: rule for rule in (FirstRule, TransformersRule, SafeRule, AutoRule, ReplyRule)
}


def stop_rule_for(beam: BeamState) -> StopRule:
    return _RULES[beam.options.stop_rule(beam.problem.scorer.stops_early)](beam)


def give_up_reason(beam: BeamState) -> str:
    """`patience`, with a warning, once a beam with no real length limit has run too long."""
    if beam.length != LONGEST or beam.problem.max_length <= UNLIMITED:
        return ""
    warnings.warn(
        f"the search stopped at {LONGEST:,} tokens, as it does when max_length is "
        f"over {UNLIMITED:,}",
        BeamstarWarning,
        stacklevel=2,
    )
    return "patience"


def _transformers_stops(beam: BeamState) -> bool:
    if len(beam.finished) < beam.capacity:
        return False
    return beam.options.score(beam.best_log_prob(), beam.length) <= beam.finished[-1][0]
