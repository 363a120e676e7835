"""Memory-bounded A* over any Scorer, with a proof when the budget allows one.

Tokens only lower a log-probability, so a prefix's own bounds everything that extends it. Say that
a first pass of beam search found "a dog $" at -2.0, with no length normalisation:

    expand ""       queue: "a" -0.7, "the" -0.9      "an" -2.5 cannot pass -2.0, and is left out
    expand "a"      queue: "the" -0.9, "a dog" -1.8
    expand "the"    queue: "a dog" -1.8              "the $" ends at -1.5, and is the new best
    -1.8 cannot pass -1.5, so the queue empties: "the $" is proved.

What a full queue drops, or a spent budget leaves waiting, goes into the result's `bound`.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.options import checks_names
from beamstar.errors import BeamstarError
from beamstar.search.astar.queue import ENTRY, Queue
from beamstar.search.beam.batching import beam_outcomes
from beamstar.search.beam.lookahead import MAX_RUN, ScoredState, forced_run, score_runs
from beamstar.search.inputs import Done, Feed, ListFeed, feed_of, in_order, named
from beamstar.search.observer import Observer, Step
from beamstar.search.options import (
    AStarOptions,
    BeamOptions,
    Heuristic,
    Normalization,
    Prune,
    translates_generate,
)
from beamstar.search.problem import SearchNode, SearchProblem, check_arguments, defaults_of
from beamstar.search.result import Hypothesis, Result
from beamstar.search.scorer import Input, Scorer, State
from beamstar.search.table import BadScore, Extra, Table

_PRUNED_SHOWN = 16


@translates_generate
@checks_names
def astar_search(
    scorer: Scorer,
    inputs: Iterable[Input],
    *,
    beam_width: int | None = None,
    n_best: int = AStarOptions.n_best,
    alpha: float | None = None,
    normalization: Normalization = AStarOptions.normalization,
    reward: float = AStarOptions.reward,
    min_length: int | None = None,
    max_length: int | None = None,
    heuristic: Heuristic | None = None,
    admissible: bool = AStarOptions.admissible,
    max_expanded: int = AStarOptions.max_expanded,
    max_states: int = AStarOptions.max_states,
    prune: Prune = AStarOptions.prune,
    expand_batch: int = AStarOptions.expand_batch,
    batch_size: int = AStarOptions.batch_size,
    max_rows: int = AStarOptions.max_rows,
    observer: Observer | None = None,
) -> list[Result]:
    """Search for the best outputs of a model, and prove them best if the budget allows.

    T generated tokens score `log_prob / divisor(T) + reward * T`. With `alpha` above 0, a tight
    `max_length` makes proofs much cheaper.

    Args:
        scorer: The model.
        inputs: One entry for each search, such as a prompt or a source sentence.
        beam_width: The width of a first pass of beam search, which gives A* a score to beat. 0
            skips it. None is the model's own setting, or else 4.
        n_best: The most hypotheses in each result.
        alpha: Length normalisation, from -10 to 10: 0 is none, and 1 is the mean. None is the
            model's own setting, or else 0.7.
        normalization: What the log-probability of T tokens is divided by: `T ** alpha` (`power`),
            or `((5 + T) / 6) ** alpha` (`gnmt`).
        reward: Added to the score for each token.
        min_length: The fewest tokens before the end token. None is the model's own setting.
        max_length: The most tokens to generate, with the end token. None is the model's own
            setting.
        heuristic: `heuristic(inputs, prefixes)` estimates the log-probability that each prefix has
            still to come. None estimates zero.
        admissible: Your promise that the heuristic is never too low. Only then does it count toward
            a proof.
        max_expanded: The budget: prefixes that the model scores for each input, after the first
            pass.
        max_states: The most prefixes in the queue.
        prune: What a full queue drops: the lowest estimate (`total`), the lowest log-probability a
            token (`normalized`), or the shortest (`shortest`).
        expand_batch: Prefixes taken from the queue at once.
        batch_size: Inputs searched at once. It changes no result.
        max_rows: The most prefixes in one model call. It changes no result.
        observer: Called with a `Step` after each round of A*.

    Returns:
        A result for each input, in their order.
    """
    options = AStarOptions.with_defaults(defaults_of(scorer), locals())
    inputs, results = check_arguments(scorer, inputs), {}
    for index, _, outcome in _outcomes(scorer, ListFeed(inputs, at_once=True), options, iter):
        if isinstance(outcome, BeamstarError):
            raise named(index, outcome) from outcome
        results[index] = outcome
    return [results[index] for index in range(len(results))]


def astar_stream(scorer: Scorer, inputs: Iterable[Input], options: AStarOptions) -> Iterator[Done]:
    """The outcomes of a list or an iterator of inputs, in their order."""
    with feed_of(scorer, inputs) as feed:
        yield from _outcomes(scorer, feed, options, in_order)


def _outcomes(
    scorer: Scorer,
    feed: Feed,
    options: AStarOptions,
    order: Callable[[Iterator[Done]], Iterator[Done]],
) -> Iterator[Done]:
    """`order` is that in which A* takes the results of the first pass."""
    for index, input, first in _first_pass(scorer, feed, options, order):
        if isinstance(first, BeamstarError) or (first and not first.expanded):  # Nothing to search.
            yield Done(index, input, first)
            continue
        try:
            outcome: Result | BeamstarError = improve(scorer, input, index, options, first)
        except BeamstarError as error:
            outcome = error
        yield Done(index, input, outcome)


def _first_pass(
    scorer: Scorer,
    feed: Feed,
    options: AStarOptions,
    order: Callable[[Iterator[Done]], Iterator[Done]],
) -> Iterator[tuple[int, Input, Result | BeamstarError | None]]:
    if options.beam_width:
        beam = BeamOptions.like(options, observer=None, stop="safe")
        yield from order(beam_outcomes(scorer, feed, beam))
    while not feed.is_exhausted:
        for index, input in feed.take(1, wait=True):
            yield index, input, input if isinstance(input, Result | BeamstarError) else None


def improve(
    scorer: Scorer, input: Input, index: int, options: AStarOptions, first: Result | None
) -> Result:
    """Search for something better than `first`, a result under the same objective."""
    problem = SearchProblem(scorer, input, index, scorer.start([input])[0], options)
    if problem.is_infeasible:
        return problem.result([], -math.inf, "infeasible")
    known = first.hypotheses if first else []
    finished = [hypothesis for hypothesis in known if hypothesis.finished]
    search = _AStar(problem, options, finished[: options.n_best])
    stop_reason = search.run()
    unseen = search.queue.bound()
    if first and first.bound is not None:
        unseen = min(unseen, first.bound)
    # Where nothing ends in time, the first pass's unfinished prefixes are returned.
    result = problem.result(search.best or known, unseen, stop_reason)
    if first is None:
        return result
    return replace(
        result,
        proved_ranks=max(result.proved_ranks, first.proved_ranks),
        expanded=result.expanded + first.expanded,
        seconds=result.seconds + first.seconds,
    )


class _Expanded(NamedTuple):
    node: SearchNode
    state: State
    extra: Extra = None


class _AStar:
    """Finished sequences go straight to `best`; the queue holds prefixes that might beat them."""

    def __init__(
        self, problem: SearchProblem, options: AStarOptions, best: list[Hypothesis]
    ) -> None:
        self.problem, self.options, self.best = problem, options, best
        self.queue = Queue(options.max_states, options.prune)
        self.parents: dict[int, _Expanded] = {}  # those with a child in the queue
        self.ended: list[SearchNode] = []  # in this round

    def run(self) -> str:
        """Returns why it stopped."""
        options, problem = self.options, self.problem
        batch, rounds = [_Expanded(SearchNode(), problem.start)], 0
        while True:
            rounds, self.ended = rounds + 1, []
            children = self._expand(batch)
            pruned = self.queue.add(children, self.cutoff)
            if options.observer is not None and self._show(options.observer, rounds, batch, pruned):
                return "cancelled"
            if not len(self.queue.entries):
                return "proved" if self.queue.pruned_bound <= self.cutoff else "exhausted"
            if problem.expanded >= options.max_expanded:
                return "max_expanded"
            batch = self._take(min(options.expand_batch, options.max_expanded - problem.expanded))

    @property
    def cutoff(self) -> float:
        """The score that a sequence must pass to enter the n-best list."""
        return self.best[-1].score if len(self.best) == self.options.n_best else -math.inf

    def _take(self, count: int) -> list[_Expanded]:
        entries = self.queue.pop(count)
        nodes = [self._node(entry) for entry in entries]
        states = [self.parents[key].state for key in entries["parent"].tolist()]
        states = self.problem.scorer.advance(states, [node.token for node in nodes])
        # Let go of the states that nothing in the queue needs: this is what bounds memory.
        needed = np.flatnonzero(np.bincount(self.queue.entries["parent"])).tolist()
        self.parents = {key: self.parents[key] for key in needed}
        return list(map(_Expanded, nodes, states))

    def _node(self, entry: np.void) -> SearchNode:
        parent = self.parents[int(entry["parent"])]
        return SearchNode(
            parent.node, int(entry["token"]), float(entry["token_log_prob"]), parent.extra
        )

    def _expand(self, batch: list[_Expanded]) -> list[NDArray[np.void]]:
        problem = self.problem
        spare = max(self.options.max_expanded - problem.expanded, 0) // len(batch) - 1
        runs = [forced_run(problem, p.node, p.state, min(spare, MAX_RUN)) for p in batch]
        children: list[NDArray[np.void]] = []
        try:
            scored = score_runs(problem.scorer, runs, self.options.max_rows)
            for prefix, run in zip(batch, scored, strict=True):
                children += self._expand_run(prefix.node, run)
        except BadScore as error:
            raise problem.explain(error, batch[error.row].node) from None
        return children

    def _expand_run(self, node: SearchNode, run: list[ScoredState]) -> Iterator[NDArray[np.void]]:
        """Expand a prefix, and then each forced token after it, for as long as that could win."""
        problem = self.problem
        for (_, state, table, row), ahead in zip_longest(run, run[1:]):
            problem.expanded += 1
            extra = None if table.extras is None else table.extras[row]
            self.parents[problem.expanded] = parent = _Expanded(node, state, extra)
            try:
                entries = self._children(table, row, parent)
            except BadScore as error:
                raise problem.explain(error, node) from None
            if ahead is None or not (forced := entries["token"] == ahead.token).any():
                yield entries
                return
            yield entries[~forced]
            node = self._node(entries[forced][0])

    def _children(self, table: Table, row: int, parent: _Expanded) -> NDArray[np.void]:
        """Finish the parent where it can end, and return its extensions that could still win."""
        problem, node, length = self.problem, parent.node, parent.node.length + 1
        if node.length < problem.min_length:
            table.ban_early_end(row, problem.scorer.end_ids)
        tokens, log_probs = table.above(
            row, problem.least_log_prob(self.cutoff, length) - node.log_prob
        )
        going_on = np.full(len(tokens), length < problem.max_length)
        for end in sorted(problem.end_ids):
            for place in np.flatnonzero(tokens == end):
                going_on[place] = False
                self._finish(SearchNode(node, end, float(log_probs[place]), parent.extra))
        entries = np.empty(np.count_nonzero(going_on), ENTRY)
        if not len(entries):
            return entries
        entries["token"], entries["token_log_prob"] = tokens[going_on], log_probs[going_on]
        entries["length"], entries["parent"] = length, problem.expanded
        entries["log_prob"] = total = node.log_prob + log_probs[going_on]
        headroom = problem.headroom(length)
        entries["priority"] = entries["bound"] = problem.best_case(total + headroom, length + 1)
        if self.options.heuristic is not None:
            estimate = np.minimum(self._estimate(node, tokens[going_on]), headroom)
            entries["priority"] = problem.best_case(total + estimate, length + 1)
            if self.options.admissible:
                entries["bound"] = entries["priority"]
        return entries

    def _estimate(self, parent: SearchNode, tokens: NDArray[np.int64]) -> NDArray[np.float64]:
        assert self.options.heuristic is not None
        start = parent.tokens()
        prefixes = [(*start, token) for token in tokens.tolist()]
        answer = self.options.heuristic([self.problem.input] * len(prefixes), prefixes)
        estimates = np.asarray(answer, np.float64)
        if estimates.shape != tokens.shape:
            raise BeamstarError(
                f"the heuristic returned shape {estimates.shape}; expected {tokens.shape}, "
                "one number for each prefix"
            )
        if (broken := np.isnan(estimates)).any():
            raise BeamstarError(f"the heuristic gave NaN for {prefixes[broken.argmax()]}")
        return estimates

    def _finish(self, node: SearchNode) -> None:
        self.ended.append(node)
        score = self.problem.score(node)
        if score <= self.cutoff:
            return
        identity = self.problem.identity(tokens := node.tokens())
        same = [known for known in self.best if self.problem.identity(known.tokens) == identity]
        if not same or (score > same[0].score and tokens != same[0].tokens):
            self.best = [known for known in self.best if known not in same]
            self.best.append(self.problem.hypothesis(node, score))
            self.best.sort(key=lambda hypothesis: -hypothesis.score)
            del self.best[self.options.n_best :]

    def _show(
        self, observer: Observer, number: int, batch: list[_Expanded], pruned: NDArray[np.void]
    ) -> bool:
        shown = pruned[np.argsort(-pruned["priority"], kind="stable")[:_PRUNED_SHOWN]]
        step = Step(
            input=self.problem.index,
            number=number,
            kept=self.problem.prefixes([prefix.node for prefix in batch]),
            pruned=self.problem.prefixes([self._node(entry) for entry in shown]),
            finished=self.problem.prefixes(self.ended),
        )
        observer(step)
        return step.cancelled
