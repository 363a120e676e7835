"""What an observer of a search is shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from beamstar.search.result import Token


class Prefix(NamedTuple):
    """A hypothesis at one step. `score` is the search's objective at its present length."""

    tokens: tuple[Token, ...]
    log_prob: float
    score: float


@dataclass(kw_only=True)
class Step:
    """One step of the search for one input."""

    input: int
    """The input's place in the list."""
    number: int
    """From 1."""
    kept: Sequence[Prefix]
    """The beam after this step. For A*, the prefixes that this round expanded."""
    pruned: Sequence[Prefix]
    """The best of what this step dropped."""
    finished: Sequence[Prefix]
    """The sequences that ended at this step."""
    shared: tuple[Token, ...] = ()
    """The tokens with which every output will start. It only ever grows."""
    cancelled: bool = False
    """Set by `cancel`."""

    def cancel(self) -> None:
        """End the search for this input now. Its result holds the best found so far."""
        self.cancelled = True


Observer: TypeAlias = Callable[[Step], object]


def common_prefix(sequences: Sequence[tuple[Token, ...]]) -> tuple[Token, ...]:
    """The longest start that all the sequences share."""
    first, last = min(sequences, default=()), max(sequences, default=())
    return first[: next((i for i, token in enumerate(first) if token != last[i]), len(first))]
