"""The settings of a recovery, checked once."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict, get_args

from beamstar._support.options import (
    Checked,
    Parameters,
    Returned,
    check_callable,
    check_choice,
    check_many,
    check_number,
    check_positive,
    check_whole,
    checks_names,
)
from beamstar.errors import BeamstarError

if TYPE_CHECKING:
    from transformers import PreTrainedModel

    from beamstar.io.files import FilePath
    from beamstar.recovery.bag.length import LengthEstimator
    from beamstar.search.observer import Observer
    from beamstar.search.scorer import Scorer

Kind = Literal["counts", "stopwords", "indicator", "bigrams"]
Search = Literal["auto", "greedy", "beam", "astar"]
HeuristicName = Literal["lagrangian", "admissible", "empirical", "unigram", "none"]
PruneRule = Literal["total", "normalized", "shortest"]
Effort = Literal["low", "normal", "high"]
Breaks = Literal["auto", "on", "off"]
KnownWords: TypeAlias = str | Sequence[str]
"""Text, or its tokens."""
StopList: TypeAlias = str | os.PathLike[str] | Iterable[str]
ExampleSource: TypeAlias = str | os.PathLike[str] | Iterable[str | Sequence[str]]
"""A file of texts, or the texts. Each may also be a list of its tokens."""
NeuralSource: TypeAlias = "Scorer | PreTrainedModel | str | os.PathLike[str]"

MAX_WORDS = 5_000
MAX_PREFIXES = 200_000_000
"""The most prefixes that a search may hold: about 10 GB for A*."""

WORK_FACTORS = {"low": 1 / 8, "normal": 1, "high": 8}
"""What each `effort` multiplies the budgets of an n-gram search by."""

# What applies where an option is None.
BEAM_WIDTH, NEURAL_BEAM_WIDTH, MAX_STATES = 512, 32, 100_000
DEFAULT_HEURISTICS: dict[str, HeuristicName] = {
    "auto": "lagrangian",
    "greedy": "none",
    "beam": "unigram",
    "astar": "admissible",
}
LONGEST_SENTENCE, LONGEST_NGRAM_SENTENCE = 39, 59
"""With `breaks="auto"`, a bag of more words may hold several sentences. The second limit applies
without a neural model: below it, n-grams do about as well with no breaks, and prove more."""
SHORT_SENTENCES = 15
"""A model whose sentences average fewer tokens than this always uses `LONGEST_SENTENCE`."""

_CHOICES = {"kind": Kind, "search": Search, "prune": PruneRule, "breaks": Breaks, "effort": Effort}
_LIMITS = {"length": MAX_WORDS, "beam_width": 10_000_000, "max_states": MAX_PREFIXES}
_MOST_ORDERINGS = 10_000


class SearchKeywords(TypedDict, total=False):
    """The keyword arguments that `recover`, `recover_all` and `audit` share."""

    length: int | None
    estimator: "LengthEstimator | FilePath | None"
    breaks: Breaks
    effort: Effort
    search: Search
    heuristic: HeuristicName | None
    prune: PruneRule
    beam_width: int | None
    max_states: int | None
    n_best: int
    time_limit: float | None
    neural: "NeuralSource | None"
    ngram_weight: float
    observer: "Observer | None"
    examples: ExampleSource | None


class RecoveryKeywords(SearchKeywords, total=False):
    """Those, and what the caller knows about the index and the text."""

    kind: Kind
    stop_words: StopList
    starts_with: KnownWords | None
    ends_with: KnownWords | None
    keep: str | Iterable[KnownWords] | None
    chunks: str | None


class _ExampleTexts(tuple[str, ...]):
    """Texts that have been checked, so that a copy of the options need not check them again."""

    __slots__ = ()


def _example_text(example: object) -> str:
    if isinstance(example, str):
        return example
    if not isinstance(example, Sequence) or not all(isinstance(token, str) for token in example):
        raise BeamstarError(f"each example is a text or a list of tokens, not {example!r:.60}")
    return " ".join(example)


@dataclass(frozen=True, kw_only=True)
class RecoveryOptions(Checked):
    """`RecoveryKeywords` with their defaults and checks. `recover` explains each."""

    kind: Kind = "counts"
    length: int | None = None
    stop_words: StopList = "english"
    estimator: "LengthEstimator | FilePath | None" = None
    breaks: Breaks = "auto"
    search: Search = "auto"
    heuristic: HeuristicName | None = None
    prune: PruneRule = "shortest"
    beam_width: int | None = None
    max_states: int | None = None
    n_best: int = 1
    time_limit: float | None = None
    neural: "NeuralSource | None" = None
    ngram_weight: float = 0.4
    observer: "Observer | None" = None
    effort: Effort = "normal"
    starts_with: KnownWords | None = None
    ends_with: KnownWords | None = None
    keep: str | Iterable[KnownWords] | None = None
    chunks: str | None = None
    examples: ExampleSource | None = None
    """Once checked: None, a file's name, or a tuple of texts."""

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), get_args(choices))
        for name, most in _LIMITS.items():
            if getattr(self, name) is not None:
                check_whole(name.replace("_", " "), getattr(self, name), 1, most)
        check_whole("n best", self.n_best, 1, _MOST_ORDERINGS)
        check_number("the n-gram weight", self.ngram_weight, 0, 100)
        check_callable("observer", self.observer)
        if self.time_limit is not None:
            check_positive("the time limit", self.time_limit)
        if self.heuristic is not None:
            check_choice("heuristic", self.heuristic, get_args(HeuristicName))
            if self.search == "greedy" and self.heuristic != "none":
                raise BeamstarError("greedy search uses no heuristic; try beam search at width 1")
        if self.neural is not None and self.search == "astar":
            raise BeamstarError("a neural model is searched with a beam, not with astar")
        if self.keep is not None and not isinstance(self.keep, str):
            check_many("keep", self.keep)
            object.__setattr__(self, "keep", tuple(self.keep))  # An iterator serves every bag.
        for name, texts in (
            ("starts_with", [self.starts_with or ""]),
            ("ends_with", [self.ends_with or ""]),
            ("keep", self.kept_runs),
        ):
            for text in texts:
                if not isinstance(text, Sequence) or not all(isinstance(t, str) for t in text):
                    raise BeamstarError(f"{name} takes text or a list of tokens, not {text!r:.60}")
        if not isinstance(self.examples, str | os.PathLike | _ExampleTexts | None):
            check_many("examples", self.examples)
            if isinstance(self.examples, Mapping) or hasattr(self.examples, "columns"):
                raise BeamstarError("examples must be a list of texts, such as a table's column")
            object.__setattr__(self, "examples", _ExampleTexts(map(_example_text, self.examples)))
        if self.chunks is not None:
            if not isinstance(self.chunks, str) or not self.chunks:
                raise BeamstarError(f"chunks must be a separator such as '/', not {self.chunks!r}")
            if self.kind == "bigrams":
                raise BeamstarError("chunks are for bags of words, not for bigrams")

    @property
    def kept_runs(self) -> tuple[KnownWords, ...]:
        """What `keep` holds. One string is one run."""
        return (self.keep,) if isinstance(self.keep, str) else tuple(self.keep or ())

    @property
    def future_cost(self) -> HeuristicName:
        """The heuristic, or the search's usual one."""
        if self.neural is not None and self.search == "beam":
            return self.heuristic or "lagrangian"
        return self.heuristic or DEFAULT_HEURISTICS[self.search]


def takes_options(
    keywords: type,
) -> Callable[[Callable[Parameters, Returned]], Callable[Parameters, Returned]]:
    """Decorate a function that ends in `**options: Unpack[keywords]`.

    Its signature then shows each option with its default, and it refuses any other keyword.
    """
    options = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=getattr(RecoveryOptions, name),
            annotation=annotation,
        )
        for name, annotation in keywords.__annotations__.items()
    ]

    def decorate(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        function.__signature__ = signature.replace(parameters=named + options)  # type: ignore[attr-defined]
        return checks_names(function)

    return decorate
