"""What a beam chooses among at one step, and what came of it."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from beamstar.search.problem import SearchNode

Candidate: TypeAlias = tuple[float, int, int, float]
"""Minus the rank key, the live row, the token, and its log-probability: best sorts first."""


class Outcome(NamedTuple):
    """What became of the candidates that did not stay live."""

    ended: list[SearchNode]
    dropped: list[Candidate]
    parents: list[SearchNode]  # The beam before the step, to which the rows of `dropped` refer.
    stopped: Sequence[SearchNode] = ()  # They got a slot, and the stop rule then dropped them.
