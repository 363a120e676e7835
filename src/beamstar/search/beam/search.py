"""Beam search over any Scorer, many inputs at a time."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

from beamstar._support.options import checks_names
from beamstar.search.beam.input_search import InputSearch
from beamstar.search.beam.lookahead import check_end_ids, forced_run, score_runs
from beamstar.search.beam.standard import Beam
from beamstar.search.observer import Observer
from beamstar.search.options import BeamOptions, Normalization, Stop, translates_generate
from beamstar.search.problem import SearchProblem, check_arguments
from beamstar.search.result import Result
from beamstar.search.scorer import Input, Scorer
from beamstar.search.table import BadScore

_ModelCall: TypeAlias = list[tuple[Beam, range]]
"""The live rows that share one model call."""


@translates_generate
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
        n_best: The most hypotheses in each result. A beam of 2 or more that is too narrow to find
            so many runs again, wider.
        alpha: Length normalisation, from -10 to 10: 0 is none, and 1 is the mean.
        normalization: What the log-probability of T tokens is divided by: `T ** alpha` (`power`),
            or `((5 + T) / 6) ** alpha` (`gnmt`).
        reward: Added to the score for each token.
        min_length: The fewest tokens before the end token. None is the model's own setting.
        max_length: The most tokens to generate, with the end token. None is the model's own
            setting.
        stop: When an input is closed. `safe`: when no prefix could enter the n-best list at any
            length. `transformers`: as `generate` does. `first`: once `beam_width` have finished.
            `auto`: for a Hugging Face model, as soon as either of the first two would, and without
            following loops; otherwise `safe`.
        groups: Split the beam into this many groups, which avoid each other's tokens.
        diversity: What a token costs a group, for each earlier group's prefix that took it at this
            step.
        sample: Draw `n_best` sequences without replacement, instead of maximising.
        seed: The seed of `sample`.
        batch_size: Inputs searched at once. It changes no result.
        max_rows: The most prefixes in one model call. It changes no result.
        observer: Called with a `Step` after each step of each search.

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
    searches: list[InputSearch] = []
    widened: list[InputSearch] = []  # They start again, to fill an n-best list.
    while searches or waiting or widened:
        if widened and (scorer.continuous or not searches):
            searches.append(widened.pop())
        if waiting and len(searches) < options.batch_size and (scorer.continuous or not searches):
            joining = [waiting.pop() for _ in waiting[: options.batch_size - len(searches)]]
            starts = scorer.start([inputs[index] for index in joining])
            for index, start in zip(joining, starts, strict=True):
                problem = SearchProblem(scorer, inputs[index], first_index + index, start, options)
                searches.append(InputSearch(problem, options))
        beams = [beam for search in searches for beam in search.open]
        for call in _calls([beam for beam in beams if not beam.guidance], options.max_rows):
            _score(scorer, call)
        _score_guided(scorer, beams, options.max_rows)
        for search in searches:
            search.step()
        ended = [search for search in searches if not search.open]
        searches = [search for search in searches if search.open]
        for search in ended:
            if search.widen():
                widened.append(search)
            else:
                yield search.problem.index, search.result()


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


def _score_guided(scorer: Scorer, beams: list[Beam], max_rows: int) -> None:
    """Beams under a grammar: some of their rows were scored ahead, and others look ahead now."""
    guided = [(beam, beam.guidance.scored) for beam in beams if beam.guidance]
    due = [
        (beam, scored, node, state)
        for beam, scored in guided
        for node, state in zip(beam.live, beam.states, strict=True)
        if node not in scored
    ]
    runs = [forced_run(beam.problem, node, state) for beam, _, node, state in due]
    try:
        for (_, scored, node, _), run in zip(due, score_runs(scorer, runs, max_rows), strict=True):
            scored[node] = run
    except BadScore as error:
        beam, _, node, _ = due[error.row]
        raise beam.problem.explain(error, node) from None
    for beam, scored in guided:
        for row, node in enumerate(beam.live):
            try:
                beam.read(scored[node][0].table, scored[node][0].row, range(row, row + 1))
            except BadScore as error:
                raise beam.problem.explain(error, node) from None
