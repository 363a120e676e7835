"""The searches of `recover`, put together from the kernels."""

import math
from collections.abc import Iterable
from itertools import islice

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.recovery.bounds import per_word
from beamstar.recovery.bounds.lagrangian import Future, estimate, priced
from beamstar.recovery.cancellation import Halt, new_halt
from beamstar.recovery.graph.automaton import Integers, path_score
from beamstar.recovery.options import MAX_PREFIXES, RecoveryOptions
from beamstar.recovery.problem import Ordering, Recovery, RecoveryProblem
from beamstar.recovery.solvers.astar import AStarRun, astar_run
from beamstar.recovery.solvers.beam import BeamPass, beam_pass
from beamstar.recovery.solvers.bidirectional import BothEnds
from beamstar.recovery.solvers.local_search import polish
from beamstar.recovery.solvers.replay import replay

TIE = 1e-9
"""Scores this close are equal: sums of the same terms in another order differ by less."""

BEAM_WIDTH, MAX_STATES = 512, 100_000
_SPELLED_AFTER_A_HALT = 20

# The schedule of `auto`. Its budgets count prefixes kept and arcs read, so results repeat.
_FIRST_WIDTH, _GROWTH = 16, 8
_ONE_END_WIDTH = 128  # After a beam this wide, a sentence is searched from both ends.
_FIRST_DEPTH, _DEEPENING = 2.5, 3.5  # That starts so many nats deep; each round costs so much more.
_MEETING_ROOM = 2  # Its layers may be this many times their mean size.
_NEAR, _FAR = 10.0, 60.0  # Gaps to the bound, in nats: a proof is in reach; none is.
_PROOF_PREFIXES, _PASS_ARCS = 1_000_000, 400_000_000
_FAIR_WIDTH = 1024  # Where no proof is in reach, a wider beam gains little.
_ARCS_A_PREFIX = 50  # What keeping a prefix costs, in arcs read.


class Solver:
    """The best documents found for one problem, and what is proved about them."""

    def __init__(
        self, problem: RecoveryProblem, lm: NgramModel, options: RecoveryOptions, halt: Halt
    ) -> None:
        self._problem, self._space = problem, problem.space
        self._lm, self._options, self._halt = lm, options, halt
        self._best: list[tuple[float, Integers]] = []
        self._expanded = 0
        self._shown: tuple[Future, BeamPass | AStarRun] | None = None
        """For an observer: the run of A*, or the widest one-ended beam that reached the end."""
        self._out_of_work = False
        self._ceiling = np.inf  # No document that is not in `_best` scores higher.

    def run(self) -> Recovery:
        """Search as the options say. At least one document is found."""
        self._search()
        spelled = (
            Ordering.of(draft, score, score)
            for score, path in self._best
            for draft in self._problem.spell(path)
        )
        distinct: dict[tuple[str, ...], Ordering] = {}
        for ordering in islice(spelled, self._options.n_best):  # Fragments may join up alike.
            distinct.setdefault(ordering.tokens, ordering)
            if self._halt[0] and len(distinct) >= _SPELLED_AFTER_A_HALT:
                break
        hypotheses, best = list(distinct.values()), self._best[0][0]
        if self._shown and self._options.observer is not None:
            replay(self._problem, *self._shown, hypotheses, self._options.observer)
        optimal = bool(self._ceiling <= best + TIE)
        unproved = "time_limit" if self._halt[0] else "budget" if self._out_of_work else "finished"
        return Recovery(
            hypotheses=hypotheses,
            optimal=optimal,
            bound=best if optimal else float(self._ceiling) if self._ceiling < np.inf else None,
            expanded=self._expanded,
            seconds=0.0,
            stop_reason="proved" if self._ceiling <= self._floor() else unproved,
        )

    def _search(self) -> None:
        search, length = self._options.search, self._space.quota.length
        if length == 0:
            self._admit([np.empty(0, np.int64)])
            self._ceiling = -np.inf
            return
        future = self.future()
        if search == "auto":
            self._auto(future)
        elif search == "astar":
            self._admit(self._astar(future).paths)
        else:
            self._beam(future, 1 if search == "greedy" else self._options.beam_width or BEAM_WIDTH)
        if not self._best:  # Halted too soon.
            self._admit(beam_pass(self._space, future, 1, 1, -np.inf, new_halt()).paths())

    def future(self) -> Future:
        """The heuristic that the options name."""
        name, space = self._options.future_cost, self._space
        if name == "lagrangian":
            future = priced(space.automaton, space.quota, self._halt)
        elif name == "empirical":
            first = self._astar(per_word.admissible(self._problem, self._lm))
            # That run's documents are not kept, so the ceiling must cover them.
            self._ceiling = max(self._ceiling, path_score(space.automaton, first.paths[0]))
            future = per_word.empirical(self._problem, self._lm, first.met)
        else:
            future = getattr(per_word, name)(self._problem, self._lm)
        if future.admissible:
            self._ceiling = estimate(future, space.automaton.start, space.quota.length)
        return future

    def _floor(self) -> float:
        """The score that a document must beat to be wanted."""
        full = len(self._best) == self._options.n_best
        return self._best[-1][0] + TIE if full else -np.inf

    def _admit(self, paths: Iterable[Integers]) -> None:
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

    def _beam(self, future: Future, width: int) -> BeamPass:
        length = self._space.quota.length
        if self._options.max_states:
            width = min(width, max(1, self._options.max_states // length))
        if width * length > MAX_PREFIXES:
            raise BeamstarError(
                f"a beam of {width:,} over {length:,} words would hold more than the limit of "
                f"{MAX_PREFIXES:,} prefixes"
            )
        floor = self._floor() if future.admissible else -np.inf
        done = beam_pass(self._space, future, width, self._options.n_best, floor, self._halt)
        self._expanded += done.expanded
        self._admit(done.paths())
        if self._options.observer is not None and len(done.scores):
            self._shown = future, done
        if not done.halted and (future.admissible or done.dropped == -np.inf):
            self._ceiling = min(self._ceiling, done.dropped)
        return done

    def _astar(self, future: Future) -> AStarRun:
        options, automaton = self._options, self._space.automaton
        limit = options.max_states or MAX_STATES
        run = astar_run(self._space, future, limit, options, self._halt)
        self._shown = future, run
        self._expanded += run.expanded
        self._out_of_work |= run.gave_up
        if future.admissible:  # What is still queued scores no more than the last one found.
            is_full = len(run.paths) == options.n_best
            queued = path_score(automaton, run.paths[-1]) if is_full else -np.inf
            self._ceiling = min(self._ceiling, max(run.dropped, queued))
        return run

    def _improve(self, future: Future, paths: Iterable[Integers]) -> None:
        """Take in each of `paths` after local moves, unless the answer is proved."""
        for path in paths:
            if not self._is_settled():
                self._admit([polish(self._space, future, path, self._halt)])

    def _is_settled(self) -> bool:
        return bool(self._ceiling <= self._floor() or self._halt[0])

    def _auto(self, future: Future) -> None:
        """Run wider and wider beams, until one proves the answer or the budget is spent."""
        options, length = self._options, self._space.quota.length
        asked = options.beam_width or (options.max_states or 0) // length
        affordable = _PASS_ARCS // (length * (len(self._space.label) + _ARCS_A_PREFIX))
        widest = asked or max(1, min(_PROOF_PREFIXES // length, affordable))
        enough = asked or max(_FIRST_WIDTH, min(_FAIR_WIDTH, affordable))
        width = min(_FIRST_WIDTH * options.n_best, max(widest, enough))
        has_two_ends = (
            options.future_cost == "lagrangian"
            and options.n_best == 1
            and BothEnds.suits(self._space)
        )
        unpolished: list[Integers] = []
        while True:
            found = self._beam(future, width)
            gap = self._ceiling - self._floor()
            limit = max(widest, enough) if gap < _NEAR else enough
            if gap < _FAR or 2 * width > limit:
                self._improve(future, list(islice(found.paths(), 1)) or unpolished)
                unpolished = []
            else:
                unpolished = [path for _, path in self._best[:1]]
            if has_two_ends and width >= min(_ONE_END_WIDTH, widest) and not self._is_settled():
                self._deepen(future, asked or _MEETING_ROOM * _PROOF_PREFIXES // length)
                has_two_ends, widest, limit = False, enough, enough
            if self._is_settled():
                return
            if width >= limit or (not asked and 2 * width > limit):
                self._out_of_work = True
                return
            leaps = _FAR <= gap < np.inf or 2 * _GROWTH * width > limit
            width = limit if leaps else _GROWTH * width

    def _deepen(self, future: Future, width: int) -> None:
        """Meet in the middle, reaching further below the bound each round."""
        ends = BothEnds(self._space, future.prices, self._halt)
        if self._options.max_states:
            width = max(1, min(width, self._options.max_states // self._space.quota.length) // 2)
        budget = width * self._space.quota.length // _MEETING_ROOM
        depth, step, work, rate = 0.0, _FIRST_DEPTH, 0, 1.2  # Work grows by exp(rate) for each nat.
        while not self._is_settled():
            gap = ends.bound - self._floor()
            if gap - depth < 1.4 * step:
                step = gap - depth
            hopeless = work > budget / 20 and rate * (gap - depth - 1.5) > math.log(budget / work)
            if hopeless or work * math.exp(rate * step) > budget:
                return
            depth += step
            met = ends.meet(width, self._floor() if depth >= gap - TIE else ends.bound - depth)
            self._expanded += met.expanded
            for path in met.paths:
                self._admit([path])
            self._ceiling = min(self._ceiling, met.ceiling)
            self._improve(future, met.paths)
            if met.was_cut:
                return
            if work:
                rate = min(max(math.log(met.expanded / work) / step, 0.3), 2.0)
            work, step = met.expanded, math.log(_DEEPENING) / rate
