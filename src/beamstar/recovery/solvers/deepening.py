"""The rounds of the search from both ends: iterative deepening below the bound.

With a bound of -80 and a best known score of -88, a search for anything above -88 may cost
millions of labels. A round above -84 costs thousands, lowers the bound to -84, and often comes upon
a better document, say -86. The growth from round to round predicts what the next will cost, and so
whether to tighten the relaxation first, or to give up.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from beamstar.recovery.bounds.forward_backward import relax
from beamstar.recovery.bounds.lagrangian import FutureCost
from beamstar.recovery.bounds.ng_route import looping_words, with_memory
from beamstar.recovery.bounds.sinkhorn import SmoothedDual, smooth_again
from beamstar.recovery.cancellation import Halt
from beamstar.recovery.graph.automaton import Integers
from beamstar.recovery.graph.counters import BREAKS, SPARE
from beamstar.recovery.graph.explicit import with_arcs, without_backoff
from beamstar.recovery.graph.space import Space
from beamstar.recovery.solvers.bidirectional import meet
from beamstar.recovery.solvers.iterated_local_search import iterated_local_search
from beamstar.recovery.solvers.labels import LABEL

_MOST_ARCS = 400_000
_FIRST_ROOM = (
    250_000  # labels. A larger array gets huge pages, whose clearing outlasts most rounds.
)


class _Stage(NamedTuple):
    """Work that narrows the gap, and that pays once a proof looks like costing so many labels."""

    labels: int
    kicks: int  # of iterated local search, which raises the score to beat
    temperature: float  # of the new prices, which with more memory lower the bound


# Chosen on held-out sentences of the Penn Treebank's training set, for most proofs in a given time.
_STAGES = (_Stage(100_000, 30, 0.15), _Stage(600_000, 150, 0.1), _Stage(4_000_000, 500, 0.08))
_BLIND_STEP = 220.0  # A step with nothing to go by, in nats: this * sqrt(temperature) / length.
_GROWTH, _LAST_GROWTH = 6.0, 30.0  # A round may cost so many times the last; more if it is final.
_CHEAP = 30_000  # Fewer labels than this cost about as much as setting a round up.
_FIRST_RATE, _RATES = 1.5, (0.8, 3.0)  # Labels grow by exp(rate) for each nat.
_OPTIMISM = 1.5  # The growth slows, so a final round is tried that looks so many times too large.
_HOPE = 3.0  # What a better document and a tighter bound may yet save, in nats.


class Round(NamedTuple):
    """What one step of the search found."""

    paths: list[Integers]
    upper_bound: float = math.inf  # no other document scores higher
    labels: int = 0


def can_meet(space: Space) -> bool:
    """Whether the space is a plain bag, with keys of one slot and few enough arcs to spell out."""
    counters, arcs = space.counters, len(space.automaton.end) * len(space.label)
    plain = not (counters.counts[BREAKS] or counters.counts[SPARE] or len(space.junctions.at))
    return plain and len(counters.full) == 1 and arcs <= _MOST_ARCS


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
        self._relaxation = relax(self._space.automaton, space.counters, dual.prices, best()[0])
        self._floor = self._relaxation.bound  # Everything above it has been searched.
        self._labels, self._rate = 0.0, _FIRST_RATE  # of the last round
        self._is_comparable = False  # Whether the next round will have the same relaxation.

    def rounds(self, most_labels: int) -> Iterator[Round]:
        """Search until the gap is closed, or cannot be. Take in each round before the next."""
        stages = [stage for stage in _STAGES if stage.labels <= most_labels]
        room = np.empty(min(most_labels, _FIRST_ROOM), LABEL)
        yield Round([], self._floor)
        while self._gap() > 0 and not self._halt[0]:
            if stages and self._is_comparable and self._reach(stages[0].labels) < self._gap():
                yield from self._narrow(stages.pop(0))
                continue
            floor = self._next_floor(most_labels)
            if floor is None:
                return
            if (
                len(room) < most_labels
                and self._labels
                and self._reach(len(room) / 2) < self._floor - floor
            ):
                room = np.empty(most_labels, LABEL)
            met = meet(self._relaxation, self._space.counters, floor, room, self._halt)
            yield Round(met.paths, floor if met.is_complete else math.inf, met.labels)
            if not met.is_complete:
                if len(room) == most_labels:
                    return
                room = np.empty(most_labels, LABEL)
                continue
            if self._is_comparable and met.labels > self._labels:
                rate = math.log(met.labels / self._labels) / (self._floor - floor)
                self._rate = min(max(rate, _RATES[0]), _RATES[1])
            self._floor, self._labels, self._is_comparable = floor, max(met.labels, 1), True

    def _gap(self) -> float:
        return self._floor - self._best()[0]

    def _reach(self, labels: float) -> float:
        """How much deeper than the last round so many labels should go."""
        return math.log(labels / self._labels) / self._rate

    def _next_floor(self, most_labels: int) -> float | None:
        """None if no round is worth its cost."""
        blind = _BLIND_STEP * math.sqrt(self._dual.temperature) / self._space.counters.length
        gap, to_beat = self._gap(), self._best()[0]
        if not self._labels:
            return to_beat if gap < 1.4 * blind else self._floor - blind
        step = self._reach(max(_GROWTH * self._labels, _CHEAP))
        last_step = self._reach(
            min(max(_LAST_GROWTH * self._labels, _CHEAP), _OPTIMISM * most_labels)
        )
        if self._labels < _CHEAP / _GROWTH:  # So few say little.
            step, last_step = min(step, blind), min(last_step, 2 * blind)
        if gap <= last_step:
            return to_beat
        is_late = self._labels * _LAST_GROWTH > _OPTIMISM * most_labels
        is_far = self._labels > 2 * _CHEAP and gap > self._reach(most_labels) + _HOPE
        return None if is_late or is_far else self._floor - min(step, gap / 2)

    def _narrow(self, stage: _Stage) -> Iterator[Round]:
        """Look for a better document, then tighten the relaxation."""
        counters, halt, old = self._space.counters, self._halt, self._relaxation
        path = self._best()[1]
        yield Round([iterated_local_search(self._space, self._future, path, stage.kicks, halt)])
        to_beat = self._best()[0]
        automaton = with_arcs(old.automaton, old.through > to_beat)
        carried = looping_words(automaton, counters, self._dual.flow(automaton))
        automaton, original = with_memory(automaton, counters, carried)
        temperature = min(stage.temperature, self._dual.temperature)
        dual = smooth_again(self._dual, automaton, original, counters, temperature, halt)
        relaxation = relax(automaton, counters, dual.prices, to_beat)
        if relaxation.bound < old.bound:
            self._labels *= (temperature / self._dual.temperature) ** 2
            self._dual, self._relaxation, self._is_comparable = dual, relaxation, False
            self._floor = min(self._floor, relaxation.bound)
            yield Round([], max(relaxation.bound, to_beat))
