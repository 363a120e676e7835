"""The searches of `recover`, put together from the kernels.

The default, `auto`, closes the gap between the best document found and an upper bound. Say the
Lagrangian bound of a sentence is -80. A beam of width 16 finds -86, and local search raises that
to -85. If the best prefix that the beam pruned has g + h = -83, that is the new
bound, and the search from both ends tries to close the gap. Where that search does not apply, a
beam of width 128 skips every prefix under -85, and if it drops no other, -85 is proved.
"""

from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bounds import per_word
from beamstar.recovery.bounds.lagrangian import FutureCost, estimate, solve_dual
from beamstar.recovery.bounds.sinkhorn import SmoothedDual
from beamstar.recovery.cancellation import Halt, new_halt
from beamstar.recovery.graph.automaton import Integers, path_score
from beamstar.recovery.options import (
    BEAM_WIDTH,
    MAX_PREFIXES,
    MAX_STATES,
    WORK_FACTORS,
    RecoveryOptions,
)
from beamstar.recovery.problem import RecoveryProblem
from beamstar.recovery.result import Ordering, Recovery
from beamstar.recovery.solvers.astar import AStarRun, astar_run
from beamstar.recovery.solvers.beam import BeamPass, beam_pass
from beamstar.recovery.solvers.deepening import Deepening, can_meet
from beamstar.recovery.solvers.labels import LabelPool
from beamstar.recovery.solvers.local_search import local_search
from beamstar.recovery.solvers.replay import replay
from beamstar.search.result import count_proved

TIE = 1e-9
"""Scores this close are equal: sums of the same terms in another order differ by less."""

_SPELLED_AFTER_A_HALT = 20

# The schedule of `auto`. Its budgets count prefixes kept and arcs read, so results repeat.
# `effort` scales them. They trade the share of proofs against time, which
# benchmarks/recover_proofs.py measures.
_FIRST_WIDTH, _GROWTH = 16, 8
_NEAR, _FAR = 10.0, 60.0  # Gaps to the bound, in nats, at which a proof is likely, and unlikely.
_PROOF_PREFIXES, _PROOF_LABELS, _PASS_ARCS = 1_000_000, 12_000_000, 400_000_000
_QUALITY_WIDTH = 1024  # Where no proof is in reach, a wider beam gains little.
_ARCS_PER_PREFIX = 50  # What keeping a prefix costs, in arcs read.


class _Widths(NamedTuple):
    """The widest beams that `auto` runs."""

    asked: int  # the user's limit, or 0
    for_proof: int  # while a proof is in reach
    for_quality: int  # once none is


class NgramSolver:
    """The best documents found for one problem, and what is proved about them."""

    def __init__(
        self,
        problem: RecoveryProblem,
        lm: NgramModel,
        options: RecoveryOptions,
        halt: Halt,
        pool: LabelPool | None = None,
    ) -> None:
        self._problem, self._space = problem, problem.space
        self._lm, self._options, self._halt = lm, options, halt
        self._pool = pool or LabelPool()
        self._best: list[tuple[float, Integers]] = []
        self._expanded = 0
        self._proof_prefixes = int(WORK_FACTORS[options.effort] * _PROOF_PREFIXES)
        self._observed_run: tuple[FutureCost, BeamPass | AStarRun] | None = None
        """For an observer: the run of A*, or the widest one-ended beam that reached the end."""
        self._dual: SmoothedDual | None = None  # Where the future cost is Lagrangian.
        self._out_of_work = False
        self._upper_bound = np.inf  # No document that is not in `_best` scores higher.

    def run(self) -> Recovery:
        """Search as the options say. At least one document is found."""
        self._search()
        spelled = (
            Ordering.of(document, score, score)
            for score, path in self._best
            for document in self._problem.spell(path)
        )
        distinct: dict[tuple[str, ...], Ordering] = {}
        is_proved = self._upper_bound <= self._threshold()
        for ordering in islice(spelled, self._options.n_best):  # Fragments may join up alike.
            distinct.setdefault(ordering.tokens, ordering)
            if self._halt[0] and len(distinct) >= _SPELLED_AFTER_A_HALT:
                is_proved = False
                break
        hypotheses, best = list(distinct.values()), self._best[0][0]
        if self._observed_run and self._options.observer is not None:
            replay(self._problem, *self._observed_run, hypotheses, self._options.observer)
        optimal = bool(self._upper_bound <= best + TIE)
        unproved = "time_limit" if self._halt[0] else "budget" if self._out_of_work else "finished"
        return Recovery(
            hypotheses=hypotheses,
            optimal=optimal,
            proved_ranks=count_proved(hypotheses, self._upper_bound - TIE),
            bound=best
            if optimal
            else float(self._upper_bound)
            if self._upper_bound < np.inf
            else None,
            expanded=self._expanded,
            seconds=0.0,
            stop_reason="proved" if is_proved else unproved,
        )

    def _search(self) -> None:
        search, length = self._options.search, self._space.counters.length
        if length == 0:
            self._record([np.empty(0, np.int64)])
            self._upper_bound = -np.inf
            return
        future = self.future()
        if search == "auto":
            self._auto(future)
        elif search == "astar":
            self._record(self._astar(future).paths)
        else:
            self._beam(future, 1 if search == "greedy" else self._options.beam_width or BEAM_WIDTH)
        if not self._best:  # Halted too soon.
            self._record(beam_pass(self._space, future, 1, 1, -np.inf, new_halt()).paths())

    def future(self) -> FutureCost:
        """The heuristic that the options name."""
        name, space = self._options.future_cost, self._space
        if name == "lagrangian":
            future, self._dual = solve_dual(space.automaton, space.counters, self._halt)
        elif name == "empirical":
            first = self._astar(per_word.admissible(self._problem, self._lm))
            # That run's documents are not kept, so the upper bound must cover them.
            self._upper_bound = max(self._upper_bound, path_score(space.automaton, first.paths[0]))
            future = per_word.empirical(self._problem, self._lm, first.best_seen)
        else:
            future = getattr(per_word, name)(self._problem, self._lm)
        if future.admissible:
            self._upper_bound = estimate(future, space.automaton.start, space.counters.length)
        return future

    def _threshold(self) -> float:
        """The score that a document must beat to be wanted."""
        full = len(self._best) == self._options.n_best
        return self._best[-1][0] + TIE if full else -np.inf

    def _record(self, paths: Iterable[Integers]) -> None:
        """Take in documents, which come best first."""
        wanted, label = self._options.n_best, self._space.label
        found: dict[bytes, tuple[float, Integers]] = {}
        for path in islice(paths, wanted * (self._lm.order + 1)):  # Some differ in breaks alone.
            found.setdefault(label[path].tobytes(), (path_score(self._space.automaton, path), path))
            if len(found) == wanted:
                break
        for score, path in self._best:
            words = label[path].tobytes()
            if words not in found or found[words][0] <= score + TIE:
                found[words] = score, path
        self._best = sorted(found.values(), key=lambda entry: -entry[0])[:wanted]

    def _beam(self, future: FutureCost, width: int) -> BeamPass:
        length = self._space.counters.length
        if self._options.max_states:
            width = min(width, max(1, self._options.max_states // length))
        if width * length > MAX_PREFIXES:
            raise BeamstarError(
                f"a beam of {width:,} over {length:,} words would hold more than the limit of "
                f"{MAX_PREFIXES:,} prefixes"
            )
        floor = self._threshold() if future.admissible else -np.inf
        done = beam_pass(self._space, future, width, self._options.n_best, floor, self._halt)
        self._expanded += done.expanded
        self._record(done.paths())
        if self._options.observer is not None and len(done.scores):
            self._observed_run = future, done
        if not done.halted and (future.admissible or done.dropped == -np.inf):
            self._upper_bound = min(self._upper_bound, done.dropped)
        return done

    def _astar(self, future: FutureCost) -> AStarRun:
        options, automaton = self._options, self._space.automaton
        limit = options.max_states or MAX_STATES
        run = astar_run(self._space, future, limit, options, self._halt)
        self._observed_run = future, run
        self._expanded += run.expanded
        self._out_of_work |= run.gave_up
        if future.admissible:  # What is still queued scores no more than the last one found.
            is_full = len(run.paths) == options.n_best
            queued = path_score(automaton, run.paths[-1]) if is_full else -np.inf
            self._upper_bound = min(self._upper_bound, max(run.dropped, queued))
        return run

    def _improve(self, future: FutureCost, paths: Iterable[Integers]) -> None:
        """Take in each of `paths` after local moves, unless the answer is proved."""
        for path in paths:
            if not self._is_done():
                self._record([local_search(self._space, future, path, self._halt)])

    def _is_done(self) -> bool:
        return bool(self._upper_bound <= self._threshold() or self._halt[0])

    def _widths(self) -> _Widths:
        """The limits of `auto`: the user's, or else those that the work budget allows."""
        options, length = self._options, self._space.counters.length
        if asked := options.beam_width or (options.max_states or 0) // length:
            return _Widths(asked, for_proof=asked, for_quality=asked)
        work = WORK_FACTORS[options.effort]
        affordable = int(work * _PASS_ARCS) // (
            length * (len(self._space.label) + _ARCS_PER_PREFIX)
        )
        return _Widths(
            asked=0,
            for_proof=max(1, min(self._proof_prefixes // length, affordable)),
            for_quality=max(_FIRST_WIDTH, min(int(work * _QUALITY_WIDTH), affordable)),
        )

    def _auto(self, future: FutureCost) -> None:
        """Run wider and wider beams, until one proves the answer or the budget is spent."""
        options = self._options
        asked, for_proof, for_quality = self._widths()
        width = min(_FIRST_WIDTH * options.n_best, max(for_proof, for_quality))
        dual = self._dual if options.n_best == 1 and can_meet(self._space) else None
        unimproved: list[Integers] = []
        while True:
            found = self._beam(future, width)
            gap = self._upper_bound - self._threshold()
            limit = max(for_proof, for_quality) if gap < _NEAR else for_quality
            # Local search is worth its time where it may close the gap, and after the last beam.
            if gap < _FAR or 2 * width > limit:
                self._improve(future, list(islice(found.paths(), 1)) or unimproved)
                unimproved = []
            else:
                unimproved = [path for _, path in self._best[:1]]
            skip_to_limit = _FAR <= gap < np.inf
            if dual and not self._is_done():
                self._search_both_ends(future, dual)
                # Where that finds no proof, no one-ended beam will.
                dual, for_proof, limit, skip_to_limit = None, for_quality, for_quality, True
            if self._is_done():
                return
            if width >= limit or (not asked and 2 * width > limit):
                self._out_of_work = True
                return
            width = limit if skip_to_limit or 2 * _GROWTH * width > limit else _GROWTH * width

    def _search_both_ends(self, future: FutureCost, dual: SmoothedDual) -> None:
        """Meet in the middle, reaching further below the bound each round."""
        options = self._options
        labels = int(WORK_FACTORS[options.effort] * _PROOF_LABELS)
        if options.beam_width or options.max_states:
            asked = (options.beam_width or MAX_PREFIXES) * self._space.counters.length
            labels = min(2 * asked, options.max_states or MAX_PREFIXES)
        search = Deepening(
            self._space, future, dual, lambda: (self._threshold(), self._best[0][1]), self._halt
        )
        for found in search.rounds(labels, self._pool):
            self._expanded += found.labels
            self._record(found.paths)
            self._upper_bound = min(self._upper_bound, found.upper_bound)
