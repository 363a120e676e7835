"""Show a compiled search to an observer, after the fact. Kernels never wait for Python."""

from collections.abc import Iterator, Sequence

import numpy as np

from beamstar.recovery.bounds.lagrangian import FutureCost
from beamstar.recovery.graph.stepper import Stepper
from beamstar.recovery.problem import RecoveryProblem
from beamstar.recovery.result import Ordering
from beamstar.recovery.solvers.astar import AStarRun
from beamstar.recovery.solvers.beam import BeamPass
from beamstar.search.observer import Observer, Prefix, Step

PRUNED_SHOWN = 8
_TOKENS_SHOWN = 2_000_000  # A wider beam shows its best prefixes only.


def replay(
    problem: RecoveryProblem,
    future: FutureCost,
    run: BeamPass | AStarRun,
    outputs: Sequence[Ordering],
    observer: Observer,
) -> None:
    """Call `observer` with each step of `run`, and last with `outputs`."""
    steps, is_cancelled = replay_steps(problem, future, run, observer)
    if not is_cancelled:
        observer(last_step(steps + 1, outputs))


def replay_steps(
    problem: RecoveryProblem, future: FutureCost, run: BeamPass | AStarRun, observer: Observer
) -> tuple[int, bool]:
    """Call `observer` with each step of `run`. Returns their number, and whether it cancelled."""
    steps = (
        _beam_steps(problem, future, run)
        if isinstance(run, BeamPass)
        else _queue_steps(problem, run)
    )
    number = 0
    for number, (kept, pruned) in enumerate(steps, 1):
        step = Step(input=0, number=number, kept=kept, pruned=pruned, finished=[])
        observer(step)
        if step.cancelled:
            return number, True
    return number, False


def last_step(number: int, outputs: Sequence[Ordering]) -> Step:
    """The step at which the outputs finish."""
    finished = [Prefix(output.tokens, output.log_prob, output.score) for output in outputs]
    return Step(input=0, number=number, kept=[], pruned=[], finished=finished)


def words_of(problem: RecoveryProblem, symbols: Sequence[int]) -> tuple[str, ...]:
    """The tokens of a prefix. Those that the model cannot tell apart share one spelling."""
    return tuple(text for s in symbols if (text := problem.texts[problem.space.label[s]]))


def _queue_steps(
    problem: RecoveryProblem, run: AStarRun
) -> Iterator[tuple[list[Prefix], list[Prefix]]]:
    for entry, path in zip(run.log[1:], run.logged_paths[1:], strict=True):
        yield [Prefix(words_of(problem, path[: entry["depth"]]), entry["g"], entry["f"])], []


def _beam_steps(
    problem: RecoveryProblem, future: FutureCost, run: BeamPass
) -> Iterator[tuple[list[Prefix], list[Prefix]]]:
    length, stepper = problem.space.counters.length, Stepper(problem.space, future)
    most = max(2, _TOKENS_SHOWN // length**2)
    starts = np.searchsorted(run.prefixes["length"], np.arange(length + 2))
    numbers, states, words = [0], [stepper.start], [words_of(problem, [])]
    for depth in range(length):
        if not states:
            return
        moves = stepper.moves(states, length - depth)
        g = np.array([state.log_prob for state in states])[:, None] + moves.weight
        f = g + moves.future
        layer = run.prefixes[starts[depth + 1] : starts[depth + 2]]
        rows = {number: row for row, number in enumerate(numbers)}
        children = {
            (rows[before], symbol): number
            for number, (before, symbol) in enumerate(
                layer[["before", "symbol"]].tolist(), starts[depth + 1]
            )
            if before in rows
        }
        best = np.argsort(-f, axis=None, kind="stable")[: len(children) + PRUNED_SHOWN]
        dropped = [divmod(cell, f.shape[1]) for cell in best.tolist() if f.flat[cell] > -np.inf]
        kept = sorted(children, key=lambda cell, f=f: -f[cell])[:most]  # type: ignore[misc]
        shown = [
            [Prefix(words[c[0]] + words_of(problem, c[1:]), g[c], f[c]) for c in cells]
            for cells in (kept, [cell for cell in dropped if cell not in children][:PRUNED_SHOWN])
        ]
        yield shown[0], shown[1]
        numbers, words = [children[cell] for cell in kept], [prefix.tokens for prefix in shown[0]]
        states = [stepper.after(states[cell[0]], moves, cell) for cell in kept]
