"""Beam search over any Scorer, many inputs at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import TypeAlias

from beamstar._support.options import checks_names
from beamstar.errors import BeamstarError
from beamstar.search.beam.banked import BankedBeam
from beamstar.search.beam.standard import Beam, Outcome
from beamstar.search.beam.stochastic import SamplingBeam
from beamstar.search.observer import Observer, Step, common_prefix
from beamstar.search.options import BeamOptions, Normalization, Stop
from beamstar.search.problem import SearchNode, SearchProblem, check_arguments
from beamstar.search.result import Result
from beamstar.search.scorer import Input, Scorer
from beamstar.search.table import BadScore

_ModelCall: TypeAlias = list[tuple[Beam, range]]
"""The live rows that share one model call."""


@checks_names
def beam_search(
    scorer: Scorer,
    inputs: Iterable[Input],
    *,
    beam_width: int = BeamOptions.beam_width,
    n_best: int = BeamOptions.n_best,
    alpha: float = BeamOptions.alpha,
    normalization: Normalization = BeamOptions.normalization,
    reward: float = BeamOptions.reward,
    min_length: int | None = None,
    max_length: int | None = None,
    stop: Stop = BeamOptions.stop,
    groups: int = BeamOptions.groups,
    diversity: float = BeamOptions.diversity,
    sample: bool = BeamOptions.sample,
    seed: int = BeamOptions.seed,
    batch_size: int = BeamOptions.batch_size,
    max_rows: int = BeamOptions.max_rows,
    observer: Observer | None = None,
) -> list[Result]:
    """Search for the best outputs of a model, keeping the best few prefixes at each step.

    T generated tokens score `log_prob / divisor(T) + reward * T`.

    Args:
        scorer: The model.
        inputs: One entry for each search, such as a prompt or a source sentence.
        beam_width: Prefixes kept at each step, from 1 to 100,000. 1 is greedy search.
        n_best: The most hypotheses in each result.
        alpha: Length normalisation, from -10 to 10: 0 is none, and 1 is the mean.
        normalization: What the log-probability of T tokens is divided by: `T ** alpha` (`power`),
            or `((5 + T) / 6) ** alpha` (`gnmt`).
        reward: Added to the score for each token.
        min_length: The fewest tokens before the end token. None is the model's own setting.
        max_length: The most tokens to generate, with the end token. None is the model's own
            setting.
        stop: When an input is closed. `safe`: when no prefix could enter the n-best list at any
            length. `transformers`: as `generate` does. `first`: once `beam_width` have finished.
        groups: Split the beam into this many groups, which avoid each other's tokens.
        diversity: What a token costs a group, for each earlier group's prefix that took it at this
            step.
        sample: Draw `n_best` sequences without replacement, instead of maximising.
        seed: The seed of `sample`.
        batch_size: Inputs searched at once. It changes no result.
        max_rows: The most prefixes in one model call. It changes no result.
        observer: _ModelCalled with a `Step` after each step of each search.

    Returns:
        A result for each input, in their order.
    """
    results = dict(beam_results(scorer, inputs, BeamOptions.among(locals())))
    return [results[index] for index in range(len(results))]


def beam_results(
    scorer: Scorer, inputs: Iterable[Input], options: BeamOptions, first_index: int = 0
) -> Iterator[tuple[int, Result]]:
    """Yield each input's index and result as soon as its search ends.

    Where `inputs` is part of a longer list, `first_index` is its place there.
    """
    inputs = check_arguments(scorer, inputs)
    waiting = list(range(len(inputs)))
    if len(inputs) > 1 and options.batch_size > 1:
        # Longest first: inputs then tend to end from the back, and leave other rows in place.
        waiting.sort(key=lambda index: -scorer.size(inputs[index]))
    waiting.reverse()
    searches: list[_InputSearch] = []
    while searches or waiting:
        if waiting and len(searches) < options.batch_size and (scorer.continuous or not searches):
            joining = [waiting.pop() for _ in waiting[: options.batch_size - len(searches)]]
            starts = scorer.start([inputs[index] for index in joining])
            for index, start in zip(joining, starts, strict=True):
                problem = SearchProblem(scorer, inputs[index], first_index + index, start, options)
                searches.append(_InputSearch(problem, options))
        beams = [beam for search in searches for beam in search.open]
        for call in _calls(beams, options.max_rows):
            _score(scorer, call)
        for search in searches:
            search.step()
            if not search.open:
                yield search.problem.index, search.result()
        searches = [search for search in searches if search.open]


def _calls(beams: list[Beam], max_rows: int) -> Iterator[_ModelCall]:
    call: _ModelCall = []
    free = max_rows
    for beam in beams:
        rest = range(len(beam.live))
        while rest:
            rows, rest = rest[:free], rest[free:]
            call.append((beam, rows))
            free -= len(rows)
            if not free:
                yield call
                call, free = [], max_rows
    if call:
        yield call


def _score(scorer: Scorer, call: _ModelCall) -> None:
    states, room = [], []
    for beam, rows in call:
        states += beam.states[rows.start : rows.stop]
        room += [beam.problem.max_length - beam.length] * len(rows)
    try:
        table, at = scorer.table(states, room), 0
        check_end_ids(scorer, table.width)
        for beam, rows in call:
            beam.read(table, at, rows)
            at += len(rows)
    except BadScore as error:
        beam, row = [(beam, row) for beam, rows in call for row in rows][error.row]
        raise beam.problem.explain(error, beam.live[row]) from None


def check_end_ids(scorer: Scorer, width: int) -> None:
    """An end token that the model cannot give would let nothing finish."""
    for token in scorer.end_ids:
        if not 0 <= token < width:
            raise BeamstarError(f"the end token {token} is outside the model's {width} tokens")


class _InputSearch:
    """The beams of one input: one, or one for each diverse group."""

    def __init__(self, problem: SearchProblem, options: BeamOptions) -> None:
        self.problem, self.options = problem, options
        requires = problem.progress(problem.start).tokens_left > 0
        kind = SamplingBeam if options.sample else BankedBeam if requires else Beam
        width = options.beam_width // options.groups
        self.beams = [kind(problem, options, width) for _ in range(options.groups)]
        self.open = self.beams
        self.cancelled = False

    def step(self) -> None:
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
        # Each group's best comes before any group's second, so that a short list stays varied.
        turns = zip_longest(*(beam.outputs()[: self.options.n_best] for beam in self.beams))
        distinct: dict[tuple[int, ...], tuple[float, SearchNode]] = {}
        for turn in turns:
            for pair in sorted(filter(None, turn), key=self._order):
                distinct.setdefault(pair[1].tokens(), pair)
        best = sorted(list(distinct.values())[: self.options.n_best], key=self._order)
        stop_reason = max(self.beams, key=lambda beam: beam.length).stop_reason
        return self.problem.result(
            [self.problem.hypothesis(node, score) for score, node in best],
            min(beam.bound() for beam in self.beams),
            stop_reason or "cancelled",
        )

    def _order(self, pair: tuple[float, SearchNode]) -> tuple[bool, float]:
        """Best first. Under `safe`, a group's stand-in prefix comes after what has finished."""
        stands_in = self.options.stop == "safe" and not self.options.sample
        return stands_in and pair[1].token not in self.problem.end_ids, -pair[0]

    def _show(self, observer: Observer, outcomes: list[Outcome]) -> bool:
        prefixes = self.problem.prefixes
        pruned = [
            SearchNode(outcome.parents[row], token, log_prob)
            for outcome in outcomes
            for _, row, token, log_prob in outcome.dropped[: 2 * self.options.beam_width]
        ]
        pruned += [node for outcome in outcomes for node in outcome.hopeless]
        standing = [node for beam in self.beams for node in beam.contenders()]
        step = Step(
            input=self.problem.index,
            number=self.open[0].length,
            kept=prefixes([node for beam in self.open for node in beam.live]),
            pruned=prefixes(sorted(pruned, key=lambda node: -node.log_prob)),
            finished=prefixes([node for outcome in outcomes for node in outcome.ended]),
            shared=common_prefix([node.tokens() for node in standing]),
        )
        observer(step)
        return step.cancelled
