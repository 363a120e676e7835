"""Scoring the tokens that a grammar forces without a model call of their own.

After `{"name": "Jo",` a schema may leave no choice about ` "`, `age` and `":`. Their probabilities
still count, but the four states are known at once, so they go into one call, as a prompt does. The
search reads the later rows when it gets there.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from beamstar.errors import BeamstarError
from beamstar.search.problem import SearchNode, SearchProblem
from beamstar.search.scorer import Scorer, State
from beamstar.search.table import BadScore, Table

MAX_RUN = 16
"""Forced tokens that are scored ahead. A longer run wastes more if its prefix is dropped."""


class Query(NamedTuple):
    """A state to be scored. `token` leads to it from the one before it in its run."""

    token: int
    state: State
    room: int


class ScoredState(NamedTuple):
    token: int
    state: State
    table: Table
    row: int


def forced_run(
    problem: SearchProblem, node: SearchNode, state: State, most: int = MAX_RUN
) -> list[Query]:
    """A prefix's state, and the state after each of up to `most` tokens that must follow it."""
    run = [Query(node.token, state, problem.max_length - node.length)]
    if not (
        problem.is_guided and problem.scorer.continuous and problem.start_progress.may_look_ahead
    ):
        return run
    while len(run) <= most and run[-1].room > 1:
        if not (forced := problem.guide(run[-1].state).forced_tokens()):
            break
        (state,) = problem.scorer.advance([run[-1].state], forced[:1])
        run.append(Query(forced[0], state, run[-1].room - 1))
    return run


def score_runs(
    scorer: Scorer, runs: Sequence[Sequence[Query]], max_rows: int
) -> Iterator[list[ScoredState]]:
    """Score some runs in as few calls as `max_rows` allows. `BadScore.row` is a run's index."""
    queries = [(index, query) for index, run in enumerate(runs) for query in run]
    done: list[ScoredState] = []
    for first in range(0, len(queries), max_rows):
        call = queries[first : first + max_rows]
        try:
            table = scorer.table([q.state for _, q in call], [q.room for _, q in call])
        except BadScore as error:
            error.row = call[error.row][0]
            raise
        check_end_ids(scorer, table.width)
        for row, (index, query) in enumerate(call):
            done.append(ScoredState(query.token, query.state, table, row))
            if len(done) == len(runs[index]):
                yield done
                done = []


def check_end_ids(scorer: Scorer, width: int) -> None:
    """An end token that the model cannot give would let nothing finish."""
    for token in scorer.end_ids:
        if not 0 <= token < width:
            raise BeamstarError(f"the end token {token} is outside the model's {width} tokens")
