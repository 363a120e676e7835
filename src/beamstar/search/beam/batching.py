"""Running the beams of many inputs together, so that they share the model's calls."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from beamstar.errors import BeamstarError
from beamstar.search.beam.input_search import InputSearch
from beamstar.search.beam.lookahead import check_end_ids, forced_run, score_runs
from beamstar.search.beam.standard import Beam
from beamstar.search.inputs import Done, Feed, Numbered
from beamstar.search.options import BeamOptions
from beamstar.search.problem import SearchProblem
from beamstar.search.result import Result
from beamstar.search.scorer import Input, Scorer
from beamstar.search.table import BadScore

_ModelCall: TypeAlias = list[tuple[Beam, range]]
"""The live rows that share one model call."""

_Failures: TypeAlias = Iterator[tuple[SearchProblem, BeamstarError]]


def beam_outcomes(scorer: Scorer, feed: Feed, options: BeamOptions) -> Iterator[Done]:
    """Yield each input's outcome as soon as its search ends. An input that is bad fails alone."""
    waiting: list[Numbered] = []  # The last is next.
    searches: list[InputSearch] = []
    widened: list[InputSearch] = []  # They start again, to fill an n-best list.
    while searches or waiting or widened or not feed.is_exhausted:
        if widened and (scorer.continuous or not searches):
            searches.append(widened.pop())
        free = options.batch_size - len(searches) if scorer.continuous or not searches else 0
        if free > 0 and not waiting and not feed.is_exhausted:
            # A batch that no input can join lasts as long as its longest: choose it among more.
            taken = feed.take(free if scorer.continuous else 2 * free, wait=not searches)
            for index, input in reversed(taken):
                if isinstance(input, Result | BeamstarError):
                    yield Done(index, None, input)
                else:
                    waiting.append((index, input))
            if len(waiting) > 1 and options.batch_size > 1:
                # Longest first: inputs then tend to end from the back, and leave rows in place.
                waiting.sort(key=lambda numbered: _size(scorer, numbered[1]))
        if joining := [waiting.pop() for _ in range(min(free, len(waiting)))]:
            yield from _start(scorer, joining, options, searches.append)
        failed = set[SearchProblem]()
        for problem, error in _step(scorer, searches, options.max_rows, failed):
            if problem not in failed:
                failed.add(problem)
                yield Done(problem.index, problem.input, error)
        ended = [s for s in searches if not s.open and s.problem not in failed]
        searches = [s for s in searches if s.open and s.problem not in failed]
        for search in ended:
            if search.widen():
                widened.append(search)
            else:
                yield Done(search.problem.index, search.problem.input, search.result())


def _size(scorer: Scorer, input: Input) -> float:
    try:
        return scorer.size(input)
    except BeamstarError:  # It goes first, and `start` reports it.
        return float("inf")


def _start(
    scorer: Scorer,
    joining: list[Numbered],
    options: BeamOptions,
    add: Callable[[InputSearch], None],
) -> Iterator[Done]:
    """Add a search for each input, and yield those that cannot start."""
    try:
        starts = scorer.start([input for _, input in joining])
        problems = [
            SearchProblem(scorer, input, index, start, options)
            for (index, input), start in zip(joining, starts, strict=True)
        ]
    except BeamstarError as error:
        if len(joining) == 1:
            yield Done(*joining[0], error)
        else:
            for numbered in joining:
                yield from _start(scorer, [numbered], options, add)
    else:
        for problem in problems:
            add(InputSearch(problem, options))


def _step(
    scorer: Scorer, searches: list[InputSearch], max_rows: int, failed: set[SearchProblem]
) -> _Failures:
    """Take a step of each search. The caller adds each problem that is yielded to `failed`."""
    beams = [beam for search in searches for beam in search.open]
    for call in _calls([beam for beam in beams if not beam.guidance], max_rows):
        yield from _score(scorer, call)
    yield from _score_guided(scorer, [beam for beam in beams if beam.guidance], max_rows)
    for search in searches:
        try:
            if search.problem not in failed:
                search.step()
        except BeamstarError as error:
            yield search.problem, error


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


def _score(scorer: Scorer, call: _ModelCall) -> _Failures:
    states, room = [], []
    for beam, rows in call:
        states += beam.states[rows.start : rows.stop]
        room += [beam.problem.max_length - beam.length] * len(rows)
    try:
        table, at = scorer.table(states, room), 0
    except BadScore as error:
        beam, row = [(beam, row) for beam, rows in call for row in rows][error.row]
        yield beam.problem, beam.problem.explain(error, beam.live[row])
        if others := [part for part in call if part[0] is not beam]:
            yield from _score(scorer, others)
        return
    except BeamstarError as error:
        if len(call) == 1:
            yield call[0][0].problem, error
        else:  # Find the input at fault.
            for part in call:
                yield from _score(scorer, [part])
        return
    check_end_ids(scorer, table.width)
    for beam, rows in call:
        try:
            beam.read(table, at, rows)
        except BadScore as error:
            yield beam.problem, beam.problem.explain(error, beam.live[rows[error.row - at]])
        at += len(rows)


def _score_guided(scorer: Scorer, beams: list[Beam], max_rows: int) -> _Failures:
    """Beams under a grammar: some of their rows were scored ahead, and others look ahead now."""
    guided = [(beam, beam.guidance.scored) for beam in beams if beam.guidance]
    due = [
        (beam, scored, node, state)
        for beam, scored in guided
        for node, state in zip(beam.live, beam.states, strict=True)
        if node not in scored
    ]
    try:
        runs = [forced_run(beam.problem, node, state) for beam, _, node, state in due]
        for (_, scored, node, _), run in zip(due, score_runs(scorer, runs, max_rows), strict=True):
            scored[node] = run
    except BeamstarError as error:
        if len(beams) > 1:  # Find the input at fault.
            for beam in beams:
                yield from _score_guided(scorer, [beam], max_rows)
        elif isinstance(error, BadScore):
            yield beams[0].problem, beams[0].problem.explain(error, due[error.row][2])
        else:
            yield beams[0].problem, error
        return
    for beam, scored in guided:
        for row, node in enumerate(beam.live):
            try:
                beam.read(scored[node][0].table, scored[node][0].row, range(row, row + 1))
            except BadScore as error:
                yield beam.problem, beam.problem.explain(error, node)
