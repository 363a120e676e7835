"""The base of Scorers that are made from another."""

from collections.abc import Sequence
from typing import Any

from beamstar.search.scorer import Limits, Scorer, State, TableScorer


def constrains(scorer: Scorer) -> bool:
    """Whether `constrain` made the scorer, or a part of it."""
    return isinstance(scorer, Wrapper) and scorer.has_rules


class Wrapper(TableScorer):
    """Takes its vocabulary, limits and constraints from `inner`, whose state is `state[0]`."""

    has_rules: bool

    def __init__(self, inner: Scorer) -> None:
        self.inner, self.has_rules = inner, constrains(inner)
        self.end_ids, self.max_log_prob = inner.end_ids, inner.max_log_prob
        self.continuous, self.continues_input = inner.continuous, inner.continues_input

    def limits(self, state: State) -> Limits:
        return self.inner.limits(state[0])

    def size(self, input: Any) -> int:
        return self.inner.size(input)

    def text(self, tokens: Sequence[int]) -> str:
        return self.inner.text(tokens)

    def encode(self, text: str) -> list[int]:
        return self.inner.encode(text)

    def opening(self) -> list[int]:
        return self.inner.opening()

    def pieces(self) -> Sequence[bytes]:
        return self.inner.pieces()

    def complete(self, state: State) -> bool:
        return self.inner.complete(state[0])

    def conditions(self, state: State) -> list[str]:
        return self.inner.conditions(state[0])

    def owed(self, state: State) -> int:
        return self.inner.owed(state[0])

    def missing(self, state: State) -> tuple[int, int]:
        return self.inner.missing(state[0])

    def wanted(self, state: State) -> Sequence[int]:
        return self.inner.wanted(state[0])
