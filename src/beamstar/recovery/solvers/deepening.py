"""The rounds of the search from both ends: iterative deepening below the bound.

With a bound of -80 and a best known score of -88, a search for anything above -88 may cost
millions of labels. A round above -84 costs thousands, lowers the bound to -84, and often comes upon
a better document, say -86. The size of each round predicts what the next will cost, and so
whether to tighten the relaxation first, or to give up.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from beamstar.recovery.bounds.forward_backward import MOST_CELLS, relax
from beamstar.recovery.bounds.lagrangian import FutureCost
from beamstar.recovery.bounds.ng_route import looping_words, with_memory
from beamstar.recovery.bounds.sinkhorn import SmoothedDual, smooth_again
from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import Integers
from beamstar.recovery.graph.counters import BREAKS, SPARE
from beamstar.recovery.graph.explicit import with_arcs, without_backoff
from beamstar.recovery.graph.space import Space
from beamstar.recovery.solvers.bidirectional import Meeting, meet
from beamstar.recovery.solvers.iterated_local_search import iterated_local_search
from beamstar.recovery.solvers.labels import LABEL, LabelPool

_MOST_ARCS = 400_000
_SMALL_BUFFER = 250_000  # labels. Most rounds fit in it, so few threads need a large buffer.


class _Stage(NamedTuple):
    """Work that narrows the gap. It is done once a proof is predicted to need `labels` labels."""

    labels: int
    kicks: int  # of iterated local search, which raises the score to beat
    gap_tolerance: float  # give up before this stage if the budget falls short by more nats


# Chosen with `benchmarks/recover_proofs.py --tune`, for the most proofs in a given time.
_STAGES = (_Stage(100_000, 40, math.inf), _Stage(500_000, 150, 6.0), _Stage(2_000_000, 400, 2.5))
# New multipliers are found at temperature `_SMOOTHING * gap / length`, clipped to `_TEMPERATURES`.
_SMOOTHING, _TEMPERATURES = 1.3, (0.08, 0.2)
_FIRST_DEPTH = 220.0  # The first round's, in nats: this * sqrt(temperature) / length.
_POWER = 5.0  # Labels grow about as this power of the depth below the bound.
_GROWTH, _LAST_GROWTH = 5.0, 40.0  # A round may cost so many times the last; more if it is final.
_CHEAP = 20_000  # Fewer labels than this cost about as much as setting a round up.


class _Cost(NamedTuple):
    """What a round cost, from which the cost of deeper rounds is predicted."""

    bound: float
    floor: float
    labels: float

    def floor_for(self, labels: float) -> float:
        """The lowest score that a round of `labels` labels is predicted to reach."""
        return self.bound - (self.bound - self.floor) * (labels / self.labels) ** (1 / _POWER)


class Round(NamedTuple):
    """What one step of the search found."""

    paths: list[Integers]
    upper_bound: float = math.inf  # no other document scores higher
    labels: int = 0


def can_meet(space: Space) -> bool:
    """Whether the space is a plain bag, with keys of one slot and small enough to spell out."""
    counters, states = space.counters, len(space.automaton.end)
    is_small = states * len(space.label) <= _MOST_ARCS and states * counters.length <= MOST_CELLS
    plain = not (counters.counts[BREAKS] or counters.counts[SPARE] or len(space.junctions.at))
    return plain and len(counters.full) == 1 and is_small


class Deepening:
    """The rounds for one space. `best` gives the score to beat, and the path that sets it."""

    def __init__(
        self,
        space: Space,
        future: FutureCost,
        dual: SmoothedDual,
        best: Callable[[], tuple[float, Integers]],
        halt: Halt,
    ) -> None:
        self._space = space._replace(automaton=without_backoff(space.automaton, len(space.label)))
        self._future, self._dual, self._best, self._halt = future, dual, best, halt
        self._relaxation = relax(self._space.automaton, space.counters, dual.multipliers, best()[0])

    def rounds(self, most_labels: int, pool: LabelPool) -> Iterator[Round]:
        """Search until the gap is closed, or cannot be. Take in each round before the next."""
        stages = [stage for stage in _STAGES if stage.labels <= most_labels]
        cost = None
        yield Round([], self._relaxation.bound)
        while self._relaxation.bound > self._to_beat() and not self._halt[0]:
            floor = self._next_floor(cost, most_labels)
            is_small = cost is None or floor > cost.floor_for(_SMALL_BUFFER / 2)
            met = self._meet(floor, most_labels, pool, is_small=is_small)
            yield Round(met.paths, floor if met.is_complete else math.inf, met.labels)
            if not met.is_complete or floor <= self._to_beat():
                return
            cost = _Cost(self._relaxation.bound, floor, max(met.labels, _CHEAP / _LAST_GROWTH))
            out_of_reach = cost.floor_for(most_labels) - self._to_beat()
            if (
                out_of_reach > (stages[0].gap_tolerance if stages else 0)
                and cost.labels > _CHEAP / 2
            ):
                return
            if stages and cost.floor_for(stages[0].labels) > self._to_beat():
                before = self._dual.temperature
                yield from self._narrow(stages.pop(0).kicks)
                cost = cost._replace(labels=cost.labels * (self._dual.temperature / before) ** 2)

    def _to_beat(self) -> float:
        return self._best()[0]

    def _meet(self, floor: float, most_labels: int, pool: LabelPool, *, is_small: bool) -> Meeting:
        search = partial(meet, self._relaxation, self._space.counters, floor)
        if is_small and most_labels > _SMALL_BUFFER:
            met = search(np.empty(_SMALL_BUFFER, LABEL), self._halt)
            if met.is_complete:
                return met
        with pool.borrow(most_labels) as labels:
            return search(labels, self._halt)

    def _next_floor(self, cost: _Cost | None, most_labels: int) -> float:
        bound, to_beat = self._relaxation.bound, self._to_beat()
        depth = _FIRST_DEPTH * math.sqrt(self._dual.temperature) / self._space.counters.length
        if cost is None:
            return to_beat if bound - to_beat < 1.4 * depth else bound - depth
        if cost.floor_for(min(_LAST_GROWTH * cost.labels, most_labels)) <= to_beat:
            return to_beat
        is_doubtful = cost.floor_for(most_labels) > to_beat  # Then run only a small round.
        floor = cost.floor_for(max((1.5 if is_doubtful else _GROWTH) * cost.labels, _CHEAP))
        return max(min(floor, bound - depth / 2), to_beat)

    def _narrow(self, kicks: int) -> Iterator[Round]:
        """Look for a better document, then tighten the relaxation."""
        counters, halt, old = self._space.counters, self._halt, self._relaxation
        path = self._best()[1]
        yield Round([iterated_local_search(self._space, self._future, path, kicks, halt)])
        to_beat = self._to_beat()
        automaton = with_arcs(old.automaton, old.through > to_beat)
        carried = looping_words(automaton, counters, self._dual.flow(automaton))
        automaton, original = with_memory(automaton, counters, carried)
        wanted = np.clip(_SMOOTHING * (old.bound - to_beat) / counters.length, *_TEMPERATURES)
        temperature = min(float(wanted), self._dual.temperature)
        dual = smooth_again(self._dual, automaton, original, counters, temperature, halt)
        relaxation = relax(automaton, counters, dual.multipliers, to_beat)
        if relaxation.bound < old.bound:
            self._dual, self._relaxation = dual, relaxation
            yield Round([], max(relaxation.bound, to_beat))
