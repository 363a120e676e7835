"""The settings of a recovery, checked once."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, get_args

from beamstar.errors import BeamstarError

Kind = Literal["counts", "stopwords", "indicator", "bigrams"]
Search = Literal["auto", "greedy", "beam", "astar"]
Heuristic = Literal["lagrangian", "admissible", "empirical", "unigram", "none"]
Prune = Literal["total", "normalized", "shortest"]
Breaks = Literal["auto", "on", "off"]

MAX_WORDS = 5_000
MAX_PREFIXES = 200_000_000
"""The most prefixes that a search may hold: about 10 GB for A*."""

_CHOICES = {"kind": Kind, "search": Search, "prune": Prune, "breaks": Breaks}
_LIMITS = {
    "length": MAX_WORDS,
    "beam_width": 10_000_000,
    "max_states": MAX_PREFIXES,
    "n_best": 10_000,
}
_DEFAULT_HEURISTICS: dict[str, Heuristic] = {
    "auto": "lagrangian",
    "greedy": "none",
    "beam": "unigram",
    "astar": "admissible",
}


@dataclass(frozen=True, kw_only=True)
class RecoveryOptions:
    """The keyword arguments of `recover`. The command's flags have the same names."""

    kind: Kind = "counts"
    length: int | None = None
    """The number of tokens in the document, instead of an estimate."""
    stop_words: str | os.PathLike[str] | Iterable[str] = "english"
    """`english`, `sklearn`, `one-letter`, a file with a word on each line, or the words."""
    estimator: Any = None
    """A `LengthEstimator` or its file."""
    breaks: Breaks = "auto"
    """Whether the bag may hold several sentences."""
    search: Search = "auto"
    heuristic: Heuristic | None = None
    prune: Prune = "shortest"
    beam_width: int | None = None
    max_states: int | None = None
    n_best: int = 1
    time_limit: float | None = None
    """Seconds a document. Results then depend on the machine."""

    neural: Any = None
    """A causal Hugging Face model, as `load_model` takes or returns it."""
    ngram_weight: float = 0.4
    """The n-gram score's share in a neural search's objective."""

    observer: Any = None
    """Called with each `Step` of the search, such as a `Trace`."""

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            _check_choice(name, getattr(self, name), choices)
        for name, most in _LIMITS.items():
            if getattr(self, name) is not None or name == "n_best":
                check_count(name.replace("_", " "), getattr(self, name), most)
        if self.heuristic is not None:
            _check_choice("heuristic", self.heuristic, Heuristic)
            if self.search == "greedy" and self.heuristic != "none":
                raise BeamstarError("greedy search uses no heuristic; try beam search at width 1")
        if self.neural is not None and self.search == "astar":
            raise BeamstarError("a neural model is searched with a beam, not with astar")
        if not (isinstance(self.ngram_weight, Real) and 0 <= self.ngram_weight <= 100):
            raise BeamstarError(f"the n-gram weight must be 0 to 100, not {self.ngram_weight!r}")
        limit = self.time_limit
        if limit is not None and not (isinstance(limit, Real) and limit > 0):
            raise BeamstarError(f"the time limit must be above 0 seconds, not {limit!r}")

    @property
    def future_cost(self) -> Heuristic:
        """The heuristic, or the search's usual one."""
        if self.neural is not None and self.search == "beam":
            return self.heuristic or "lagrangian"
        return self.heuristic or _DEFAULT_HEURISTICS[self.search]


def check_count(name: str, value: Any, most: int) -> None:
    """Refuse all but a whole number from 1 to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise BeamstarError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")


def _check_choice(name: str, value: Any, choices: Any) -> None:
    if value not in get_args(choices):
        raise BeamstarError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
