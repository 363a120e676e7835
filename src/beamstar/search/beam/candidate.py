"""What a beam chooses among at one step, and what came of it."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from beamstar.search.problem import SearchNode

Candidate: TypeAlias = tuple[float, int, int, float]
"""Minus the rank key, the live row, the token, and its log-probability: best sorts first."""


class Outcome(NamedTuple):
    """What a step did besides keeping `live`. `dropped` extends `parents`."""

    ended: list[SearchNode]
    dropped: list[Candidate]
    parents: list[SearchNode]
    hopeless: Sequence[SearchNode] = ()
