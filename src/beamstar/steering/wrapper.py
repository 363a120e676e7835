"""The base of Scorers that are made from another."""

from collections.abc import Iterable, Sequence

from beamstar.search.constraint_progress import ConstraintProgress
from beamstar.search.scorer import (
    Input,
    Limits,
    Scorer,
    State,
    TableScorer,
)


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
        self.stops_early, self.search_defaults = inner.stops_early, inner.search_defaults
        self.text_tokenizer, self.inner_progress = inner.text_tokenizer, inner.constraint_progress

    def limits(self, state: State) -> Limits:
        return self.inner.limits(state[0])

    def split_inputs(self, inputs: Iterable[Input]) -> list[Input]:
        return self.inner.split_inputs(inputs)

    def size(self, input: Input) -> int:
        return self.inner.size(input)

    def text(self, tokens: Sequence[int]) -> str:
        return self.inner.text(tokens)

    def output_text(self, start: State, tokens: Sequence[int]) -> str:
        return self.inner.output_text(start[0], tokens)

    def preceding_text(self, input: Input) -> str:
        return self.inner.preceding_text(input)

    def constraint_progress(self, state: State) -> ConstraintProgress:
        return self.inner_progress(state[0])
