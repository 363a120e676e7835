"""The settings of the searches, checked where they are made."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal, Self, TypeAlias, get_args

from numpy.typing import ArrayLike

from beamstar.errors import BeamstarError
from beamstar.search.observe import Observer

Stop: TypeAlias = Literal["safe", "transformers", "first"]
Prune: TypeAlias = Literal["total", "normalized", "shortest"]
Normalization: TypeAlias = Literal["power", "gnmt"]
Heuristic: TypeAlias = Callable[[list[Any], list[tuple[int, ...]]], ArrayLike]

MAX_WIDTH = 100_000


@dataclass(frozen=True, kw_only=True)
class Checked:
    """Options that travel together, and the checks that name a bad one."""

    @classmethod
    def of(cls, settings: dict[str, Any]) -> Self:
        """Options from keyword arguments. An unknown one is an error, never ignored."""
        known = [field.name for field in fields(cls)]
        if unknown := settings.keys() - known:
            raise BeamstarError(
                f"unknown option {', '.join(sorted(unknown))}; the options are {', '.join(known)}"
            )
        return cls(**settings)

    def _whole(self, least: int, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < least:
                raise BeamstarError(f"{name} must be a whole number from {least} up, not {value!r}")

    def _number(self, name: str, least: float = -math.inf, most: float = math.inf) -> None:
        value = getattr(self, name)
        if not isinstance(value, Real) or not math.isfinite(value):
            raise BeamstarError(f"{name} must be a finite number, not {value!r}")
        if not least <= float(value) <= most:
            raise BeamstarError(f"{name} must be from {least} to {most}, not {value!r}")

    def _one_of(self, name: str, choices: Sequence[str]) -> None:
        if (value := getattr(self, name)) not in choices:
            raise BeamstarError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class Options(Checked):
    """What both searches take. T tokens score `log_prob / divisor(T) + reward * T`."""

    alpha: float = 0.7
    normalization: Normalization = "power"
    """The divisor: `T ** alpha`, or GNMT's `((5 + T) / 6) ** alpha` (Wu et al. 2016)."""
    reward: float = 0.0
    n_best: int = 1
    min_length: int | None = None
    """Tokens before the end token. None is the model's own setting."""
    max_length: int | None = None
    """Generated tokens, the end token included. None is the model's own setting."""
    beam_width: int = 4
    batch_size: int = 16
    """Inputs searched at once."""
    max_rows: int = 512
    """Prefixes scored in one model call."""
    observer: Observer | None = None

    def __post_init__(self) -> None:
        self._whole(1, "n_best", "batch_size", "max_rows")
        self._whole(0, "beam_width")
        self._number("alpha", -10, 10)
        self._number("reward", -1_000_000, 1_000_000)
        self._one_of("normalization", get_args(Normalization))
        if self.observer is not None and not callable(self.observer):
            raise BeamstarError(f"observer must be a function of a Step, not {self.observer!r:.60}")
        if self.beam_width > MAX_WIDTH:
            raise BeamstarError(f"beam_width is at most {MAX_WIDTH:,}, not {self.beam_width:,}")
        if self.min_length is not None:
            self._whole(0, "min_length")
        if self.max_length is not None:
            self._whole(1, "max_length")
            if (self.min_length or 0) > self.max_length:
                raise BeamstarError(
                    f"min_length ({self.min_length}) is over max_length ({self.max_length})"
                )

    @classmethod
    def like(cls, other: "Options", **changes: Any) -> Self:
        """The other search's options, as far as both searches have them."""
        return cls(
            **{field.name: getattr(other, field.name) for field in fields(Options)} | changes
        )

    def divisor(self, length: Any) -> Any:
        """What the log-probability of `length` tokens is divided by."""
        return (length if self.normalization == "power" else (5 + length) / 6) ** self.alpha

    def score(self, log_prob: Any, length: Any) -> Any:
        """The objective, for numbers or arrays."""
        return log_prob / self.divisor(length) + self.reward * length


@dataclass(frozen=True, kw_only=True)
class BeamOptions(Options):
    """The options of `beam_search`."""

    stop: Stop = "safe"
    groups: int = 1
    """Split the beam into groups that avoid each other's tokens."""
    diversity: float = 1.0
    """What a token costs a group, for each earlier group's prefix that took it at this step."""
    sample: bool = False
    """Draw `n_best` sequences without replacement instead of maximising."""
    seed: int = 0

    def __post_init__(self) -> None:
        self._whole(1, "beam_width", "groups")
        super().__post_init__()
        self._whole(0, "seed")
        self._number("diversity", 0)
        self._one_of("stop", get_args(Stop))
        if self.beam_width % self.groups:
            raise BeamstarError(
                f"beam_width ({self.beam_width}) must be a multiple of groups ({self.groups})"
            )
        if self.sample and self.groups > 1:
            raise BeamstarError("sample and groups are two ways to get variety: choose one")


@dataclass(frozen=True, kw_only=True)
class AStarOptions(Options):
    """The options of `astar_search`. `beam_width` is that of the first pass; 0 skips it."""

    heuristic: Heuristic | None = None
    """`heuristic(inputs, prefixes)` estimates the log-probability that each prefix has to come."""
    admissible: bool = False
    """A promise that the heuristic is never too low. Only then does it count toward a proof."""
    max_states: int = 100_000
    """Prefixes kept in the queue."""
    max_expanded: int = 2_000
    """Prefixes that the model scores for one input, after the first pass."""
    prune: Prune = "total"
    expand_batch: int = 16
    """Prefixes taken from the queue at once."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole(1, "max_states", "max_expanded", "expand_batch")
        self._one_of("prune", get_args(Prune))
