"""The settings of the searches, checked where they are made."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Literal, Self, TypeAlias, get_args, overload

from beamstar._support.options import (
    Checked,
    Parameters,
    Returned,
    check_callable,
    check_choice,
    check_flag,
    check_number,
    check_whole,
)
from beamstar.errors import BeamstarError, UnknownOptionError
from beamstar.search.defaults import USUAL_DEFAULTS, SearchDefaults, Stop
from beamstar.search.observer import Observer

if TYPE_CHECKING:  # The command line reads the defaults, and must start without NumPy.
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    from beamstar.search.scorer import Input

Prune: TypeAlias = Literal["total", "normalized", "shortest"]
Normalization: TypeAlias = Literal["power", "gnmt"]
Heuristic: TypeAlias = Callable[[list["Input"], list[tuple[int, ...]]], "ArrayLike"]

MAX_WIDTH = 100_000
DIAGNOSIS_BUDGET = 200
"""The default `max_expanded` of `diagnose`."""
TUNING_WIDTHS, TUNING_ALPHAS = (1, 2, 4, 8, 16), (0.0, 0.7, 1.0)
"""What `tune` sweeps by default."""


@dataclass(frozen=True, kw_only=True)
class SearchOptions(Checked):
    """What both searches take. T tokens score `log_prob / divisor(T) + reward * T`."""

    alpha: float = USUAL_DEFAULTS.alpha
    normalization: Normalization = "power"
    """The divisor: `T ** alpha`, or GNMT's `((5 + T) / 6) ** alpha` (Wu et al. 2016)."""
    reward: float = 0.0
    n_best: int = 1
    min_length: int | None = None
    """Tokens before the end token. None is the model's own setting."""
    max_length: int | None = None
    """Generated tokens, the end token included. None is the model's own setting."""
    beam_width: int = USUAL_DEFAULTS.beam_width
    batch_size: int = 16
    """Inputs searched at once."""
    max_rows: int = 512
    """Prefixes scored in one model call."""
    observer: Observer | None = None

    def __post_init__(self) -> None:
        check_whole("n_best", self.n_best, 1)
        check_whole("batch_size", self.batch_size, 1)
        check_whole("max_rows", self.max_rows, 1)
        check_whole("beam_width", self.beam_width, 0, MAX_WIDTH)
        check_number("alpha", self.alpha, -10, 10)
        check_number("reward", self.reward, -1_000_000, 1_000_000)
        check_choice("normalization", self.normalization, get_args(Normalization))
        check_callable("observer", self.observer)
        if self.min_length is not None:
            check_whole("min_length", self.min_length, 0)
        if self.max_length is not None:
            check_whole("max_length", self.max_length, 1)
            if (self.min_length or 0) > self.max_length:
                raise BeamstarError(
                    f"min_length ({self.min_length}) is over max_length ({self.max_length})"
                )

    @classmethod
    def with_defaults(cls, defaults: SearchDefaults, arguments: Mapping[str, object]) -> Self:
        """`among`, with a model's `defaults` for the options that are missing or None."""
        own = {name: v for name, v in defaults._asdict().items() if arguments.get(name) is None}
        return cls.among({**arguments, **own})

    @classmethod
    def like(cls, other: "SearchOptions", **changes: object) -> Self:
        """The other search's options, as far as both searches have them."""
        shared = {field.name: getattr(other, field.name) for field in fields(SearchOptions)}
        return cls.of(shared | changes)

    def divisor(self, length: float) -> float:
        """What the log-probability of `length` tokens is divided by."""
        return (length if self.normalization == "power" else (5 + length) / 6) ** self.alpha

    @overload
    def score(self, log_prob: float, length: int) -> float: ...
    @overload
    def score(self, log_prob: "NDArray[np.float64]", length: int) -> "NDArray[np.float64]": ...
    def score(
        self, log_prob: "float | NDArray[np.float64]", length: int
    ) -> "float | NDArray[np.float64]":
        """The objective."""
        return log_prob / self.divisor(length) + self.reward * length


@dataclass(frozen=True, kw_only=True)
class BeamOptions(SearchOptions):
    """The options of `beam_search`."""

    stop: Stop = USUAL_DEFAULTS.stop
    groups: int = 1
    """Split the beam into groups that avoid each other's tokens."""
    diversity: float = 1.0
    """What a token costs a group, for each earlier group's prefix that took it at this step."""
    sample: bool = False
    """Draw `n_best` sequences without replacement instead of maximising."""
    seed: int = 0

    def __post_init__(self) -> None:
        check_whole("beam_width", self.beam_width, 1, MAX_WIDTH)
        check_whole("groups", self.groups, 1)
        check_flag("sample", self.sample)
        super().__post_init__()
        check_whole("seed", self.seed, 0)
        check_number("diversity", self.diversity, 0)
        check_choice("stop", self.stop, get_args(Stop))
        if self.beam_width % self.groups:
            raise BeamstarError(
                f"beam_width ({self.beam_width}) must be a multiple of groups ({self.groups})"
            )
        if self.sample and self.groups > 1:
            raise BeamstarError("sample and groups are two ways to get variety: choose one")

    def stop_rule(self, stops_early: bool) -> Stop:
        """The rule for a Scorer with this `stops_early`."""
        return "safe" if self.stop == "auto" and not stops_early else self.stop


@dataclass(frozen=True, kw_only=True)
class AStarOptions(SearchOptions):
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
        check_whole("max_states", self.max_states, 1)
        check_whole("max_expanded", self.max_expanded, 1)
        check_whole("expand_batch", self.expand_batch, 1)
        check_choice("prune", self.prune, get_args(Prune))
        check_callable("heuristic", self.heuristic)
        check_flag("admissible", self.admissible)


_OURS_FOR_GENERATE = {
    "num_beams": "beam_width",
    "length_penalty": "alpha",
    "max_new_tokens": "max_length",
    "min_new_tokens": "min_length",
    "num_return_sequences": "n_best",
    "early_stopping": 'beam_search(..., stop="first")',
    "num_beam_groups": "beam_search(..., groups=)",
    "diversity_penalty": "beam_search(..., diversity=)",
    "do_sample": "beam_search(..., sample=True)",
    "no_repeat_ngram_size": "constrain(scorer, no_repeat=)",
    "force_words_ids": "constrain(scorer, require=)",
    "bad_words_ids": "constrain(scorer, ban=)",
    "stop_strings": "constrain(scorer, stop_at=)",
    "prefix_allowed_tokens_fn": "constrain(scorer, function=)",
    "repetition_penalty": "load_model(name, repetition_penalty=)",
    "input_ids": "inputs",
    "attention_mask": "the tokenizer's whole batch as inputs",
}


def translates_generate(search: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Make a search answer a keyword of transformers' `generate` with our name for it."""

    @functools.wraps(search)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Returned:
        if theirs := [name for name in keywords if name in _OURS_FOR_GENERATE]:
            advice = ", and ".join(f"{_OURS_FOR_GENERATE[name]} for {name}" for name in theirs)
            raise UnknownOptionError(
                f"unknown option {theirs[0]}: use {advice}; or call beamstar.generate, which takes "
                "transformers' arguments"
            )
        return search(*arguments, **keywords)

    return checked
