"""The search for one input: its tree of prefixes, its objective and its result."""

import math
import time
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.search.constraint_progress import Guide
from beamstar.search.defaults import SearchDefaults
from beamstar.search.loops import LOOP_WINDOW, ends_in_loop
from beamstar.search.observer import Prefix
from beamstar.search.options import SearchOptions
from beamstar.search.result import Hypothesis, Result, count_proved
from beamstar.search.scorer import Input, Scorer, State
from beamstar.search.table import BadScore, Extra

_LogProbs = TypeVar("_LogProbs", float, NDArray[np.float64])


class SearchNode:
    """A prefix. It holds no model state, so that the tree keeps no model memory alive."""

    __slots__ = ("extra", "length", "log_prob", "parent", "token", "token_log_prob")

    def __init__(
        self,
        parent: "SearchNode | None" = None,
        token: int = -1,
        log_prob: float = 0,
        extra: Extra = None,
    ) -> None:
        self.parent, self.token, self.token_log_prob, self.extra = parent, token, log_prob, extra
        self.length: int = parent.length + 1 if parent else 0
        self.log_prob: float = parent.log_prob + log_prob if parent else 0.0

    def path(self) -> list["SearchNode"]:
        """The nodes from the first token to this one."""
        nodes, node = [], self
        while node.parent:
            nodes.append(node)
            node = node.parent
        return nodes[::-1]

    def tokens(self) -> tuple[int, ...]:
        return tuple(node.token for node in self.path())

    def last_tokens(self, count: int) -> list[int]:
        """The last `count` of `tokens`, without a walk to the root."""
        tokens, node = list[int](), self
        while node.parent and len(tokens) < count:
            tokens.append(node.token)
            node = node.parent
        return tokens[::-1]

    def ends_in_loop(self) -> bool:
        return ends_in_loop(self.last_tokens(LOOP_WINDOW))

    def ancestor(self, length: int) -> "SearchNode":
        """The prefix of this one that has at most `length` tokens."""
        node = self
        while node.parent and node.length > length:
            node = node.parent
        return node


def check_scorer(scorer: object) -> None:
    """Refuse what is no Scorer, and say how to make it one."""
    if not isinstance(scorer, Scorer):
        raise BeamstarError(
            f"expected a Scorer, not {type(scorer).__name__}: wrap a function in FunctionScorer, "
            "and pass a model or its name to load_model"
        )


def defaults_of(scorer: Scorer) -> SearchDefaults:
    check_scorer(scorer)
    return scorer.search_defaults


def check_inputs(scorer: Scorer, inputs: object) -> None:
    check_scorer(scorer)
    if isinstance(inputs, str | bytes) or not hasattr(inputs, "__iter__"):
        raise BeamstarError("inputs must be a list, with one entry for each search: write [input]")


def check_arguments(scorer: Scorer, inputs: Iterable[Input]) -> list[Input]:
    """The inputs as a list."""
    check_inputs(scorer, inputs)
    return scorer.split_inputs(inputs)


class SearchProblem:
    """One input under one set of options."""

    def __init__(
        self, scorer: Scorer, input: Input, index: int, start: State, options: SearchOptions
    ):
        self.scorer, self.input, self.index, self.start = scorer, input, index, start
        self.options = options
        self.progress = scorer.constraint_progress
        self.start_progress = progress = self.progress(start)
        self.is_constrained = bool(progress.descriptions) or not progress.complete
        self.is_guided = progress.guide is not None
        self.overruled: dict[SearchNode, int] = {}
        """A prefix's best token, where a grammar could not be completed in time after it."""
        self.end_ids = frozenset(scorer.end_ids)
        limits = scorer.limits(start)
        self.min_length = limits.min_length if options.min_length is None else options.min_length
        self.max_length = options.max_length or max(limits.max_length, self.min_length + 1)
        if limits.room is not None:
            self.max_length = min(self.max_length, limits.room)
        if options.min_length is None:
            self.min_length = min(self.min_length, self.max_length - 1)
        self.is_infeasible = progress.fewest_tokens > self.max_length
        self.expanded = 0
        self.began = time.perf_counter()

    def guide(self, state: State) -> Guide:
        """Only where `is_guided`."""
        guide = self.progress(state).guide
        assert guide is not None
        return guide

    def identity(self, tokens: tuple[int, ...]) -> Hashable:
        """What makes two outputs the same: under a grammar their text, and else their tokens."""
        return self.scorer.output_text(self.start, tokens) if self.is_guided else tokens

    def score(self, node: SearchNode) -> float:
        return float(self.options.score(node.log_prob, node.length))

    def headroom(self, length: int) -> float:
        """The most that the tokens after the first `length` can add to a log-probability."""
        return max(self.scorer.max_log_prob, 0.0) * (self.max_length - length)

    def best_case(self, log_prob: _LogProbs, shortest: int) -> _LogProbs:
        """A bound on the score of `shortest` to `max_length` tokens with at most this log_prob.

        The divisor and the reward are monotone in the length, so each is best at one extreme.
        """
        divisor, reward, longest = self.options.divisor, self.options.reward, self.max_length
        gain = reward * (longest if reward > 0 else shortest)
        if isinstance(log_prob, np.ndarray):
            return np.maximum(log_prob / divisor(shortest), log_prob / divisor(longest)) + gain
        return max(log_prob / divisor(shortest), log_prob / divisor(longest)) + gain

    def upper_bound(self, log_prob: float, length: int) -> float:
        """A bound on the score of a prefix that may have ended, and of all that extends it."""
        if log_prob == -math.inf:
            return log_prob
        return float(self.best_case(log_prob + self.headroom(length), max(length, 1)))

    def least_log_prob(self, score: float, length: int) -> float:
        """The log-probability under which `length` tokens cannot reach `score`."""
        divisor, reward, longest = self.options.divisor, self.options.reward, self.max_length
        score -= reward * (longest if reward > 0 else length)
        return float(min(score * divisor(length), score * divisor(longest)) - self.headroom(length))

    def explain(self, error: BadScore, node: SearchNode) -> BeamstarError:
        """The error, with the step and the prefix at which it arose."""
        tokens = node.tokens()
        shown = ("..., " if len(tokens) > 20 else "") + ", ".join(map(str, tokens[-20:]))
        return BeamstarError(f"step {node.length + 1}, after the prefix [{shown}]: {error}")

    def prefixes(self, nodes: Sequence[SearchNode]) -> list[Prefix]:
        """Nodes as an observer sees them."""
        return [Prefix(n.tokens(), n.log_prob, self.score(n) if n.length else 0.0) for n in nodes]

    def hypothesis(self, node: SearchNode, score: float) -> Hypothesis:
        path = node.path()
        tokens = tuple(step.token for step in path)
        extras = tuple(step.extra for step in path)
        return Hypothesis(
            tokens=tokens,
            text=self.scorer.output_text(self.start, tokens),
            log_prob=node.log_prob,
            score=score,
            finished=node.token in self.end_ids,
            shortened=any(self.overruled.get(s.parent or s, s.token) != s.token for s in path),
            token_log_probs=tuple(step.token_log_prob for step in path),
            extras=extras if any(extra is not None for extra in extras) else None,
        )

    def result(
        self,
        hypotheses: list[Hypothesis],
        unseen: float,
        stop_reason: str,
        omitted: float = -math.inf,
    ) -> Result:
        """`unseen` bounds the score of every finished sequence that the search did not score.

        `omitted` is the best score of those that it finished, and left out of `hypotheses`.
        """
        if not self.start_progress.exhaustive:
            unseen, stop_reason = math.inf, "exhausted" if stop_reason == "proved" else stop_reason
        best = hypotheses[0].score if hypotheses else -math.inf
        bound = max(best, unseen)
        reason = None
        if not hypotheses and stop_reason != "cancelled":
            proved = unseen == -math.inf
            stop_reason = "infeasible" if proved else "not_found"
            rules = [*self.start_progress.descriptions] or ["has a probability above zero"]
            if self.min_length:
                least = self.min_length
                rules.append(f"has at least {least} tokens" if least > 1 else "is not empty")
            reason = (
                f"no output of up to {self.max_length} tokens "
                f"{'exists' if proved else 'was found'} that {' and '.join(rules)}"
                f"{'' if proved else '; a wider beam or A* may find one'}"
            )
            if self.is_guided and self.guide(self.start).completion(self.max_length) is None:
                reason += "; try a higher max_length"
        return Result(
            hypotheses=hypotheses,
            optimal=bool(hypotheses) and hypotheses[0].finished and best >= unseen,
            proved_ranks=count_proved(hypotheses, max(unseen, omitted)),
            bound=bound if math.isfinite(bound) else None,
            expanded=self.expanded,
            seconds=time.perf_counter() - self.began,
            stop_reason=stop_reason,
            reason=reason,
        )
