"""The flags that `recover`, `evaluate` and `audit` share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import typer

from beamstar._support import background_compiling
from beamstar.cli.flags import Flags, with_flags
from beamstar.io.formats import FileOptions
from beamstar.recovery.options import (
    BEAM_WIDTH,
    DEFAULT_HEURISTICS,
    LONGEST_NGRAM_SENTENCE,
    LONGEST_SENTENCE,
    MAX_STATES,
    NEURAL_BEAM_WIDTH,
    Breaks,
    Effort,
    HeuristicName,
    Kind,
    PruneRule,
    RecoveryOptions,
    Search,
)

_LATER_KERNELS = (
    *("solvers.beam", "solvers.local_search", "graph.explicit", "bounds.forward_backward"),
    *("solvers.labels", "solvers.bidirectional"),
)
"""The last module that a short bag needs, and then those that longer bags need."""
_MODEL_HELP = "An n-gram model's file: ours, ARPA or Sphinx (default: the English model)."
ModelFlag = Annotated[str | None, typer.Option("--lm", metavar="MODEL", help=_MODEL_HELP)]
_USUAL_HEURISTICS = ", ".join(f"{name} for {search}" for search, name in DEFAULT_HEURISTICS.items())

_PANELS: dict[str, Flags] = {
    "The models": {
        "lm": (str | None, _MODEL_HELP),
        "examples": (str | None, "A file of known texts of the same kind, for the model to learn."),
        "neural": (str | None, "Also use a causal Hugging Face model: hf:NAME or a folder."),
        "ngram_weight": (
            float | None,
            f"The n-gram score's weight beside it (default {RecoveryOptions.ngram_weight}).",
        ),
    },
    "The index": {
        "kind": (
            Kind | None,
            "What it keeps: counts, counts without stop words, presence, or pairs "
            f"(default {RecoveryOptions.kind}).",
        ),
        "length": (int | None, "The document's length in tokens, instead of an estimate."),
        "stop_words": (
            str | None,
            "The words left out: english, sklearn, one-letter or a file; + joins lists "
            f"(default {RecoveryOptions.stop_words}).",
        ),
        "estimator": (str | None, "A file from fit-length, to estimate lengths with."),
        "breaks": (
            Breaks | None,
            f"Search for sentence breaks (default {RecoveryOptions.breaks}). "
            f"auto does past one end mark or {LONGEST_SENTENCE} words "
            f"({LONGEST_NGRAM_SENTENCE} for n-grams alone, if their sentences are long).",
        ),
    },
    "The search": {
        "effort": (Effort | None, f"How much work to spend (default {RecoveryOptions.effort})."),
        "search": (
            Search | None,
            f"The method (default {RecoveryOptions.search}). "
            "auto widens until it has a proof or its budget is spent.",
        ),
        "heuristic": (
            HeuristicName | None,
            f"The future cost (default: {_USUAL_HEURISTICS}).",
        ),
        "prune": (
            PruneRule | None,
            f"What A* drops when its queue is full (default {RecoveryOptions.prune}).",
        ),
        "beam_width": (
            int | None,
            f"The beam's width (default {BEAM_WIDTH}; {NEURAL_BEAM_WIDTH} with --neural), "
            "or auto's widest beam, in place of --effort.",
        ),
        "max_states": (
            int | None,
            f"The most prefixes held in memory (default {MAX_STATES:,} for astar).",
        ),
        "n_best": (
            int | None,
            f"How many distinct orderings to find (default {RecoveryOptions.n_best}).",
        ),
        "time_limit": (float | None, "Seconds a document; then the best so far is given."),
        "jobs": (int | None, "Cores to use (default: all)."),
    },
}
_KNOWN_TEXT: dict[str, Flags] = {
    "What you know of the text": {
        "starts_with": (str | None, "The document starts with this text."),
        "ends_with": (str | None, "The document ends with this text."),
        "keep": (list[str] | None, "The document holds this run of words. Repeat it for more."),
        "chunks": (str | None, "Cut each line at this separator, and keep each chunk whole."),
    },
}


@dataclass(frozen=True)
class RecoveryFlags:
    """What the shared flags say."""

    lm: str | None
    jobs: int | None
    options: RecoveryOptions
    given: frozenset[str]
    """The names of the flags that the user set."""

    def files(self) -> list[str]:
        """What may be the paths of files that a run reads."""
        options = self.options
        named = (self.lm, options.examples, options.neural, options.estimator, options.stop_words)
        return [
            part for name in named if isinstance(name, str) for part in {name, *name.split("+")}
        ]

    def read_options(self, file_options: FileOptions) -> RecoveryOptions:
        """The options, with the files of stop words and of examples read as the flags say."""
        from beamstar.io.texts import read_texts
        from beamstar.recovery.bag.stop_words import load_stop_words

        options = self.options
        if "stop_words" in self.given:
            options = replace(options, stop_words=load_stop_words(options.stop_words, file_options))
        if isinstance(options.examples, str):
            options = replace(options, examples=read_texts(options.examples, file_options))
        return options


def with_recovery_options(
    command: Callable[..., None], panels: dict[str, Flags] = _PANELS
) -> Callable[..., None]:
    """Give `command` the shared flags. It receives them as its parameter `settings`."""

    @functools.wraps(command)
    def run(flags: dict[str, Any], **arguments: Any) -> None:
        background_compiling.expect([f"beamstar.recovery.{name}" for name in _LATER_KERNELS])
        given, lm, jobs = frozenset(flags), flags.pop("lm", None), flags.pop("jobs", None)
        command(settings=RecoveryFlags(lm, jobs, RecoveryOptions(**flags), given), **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
    run.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    return with_flags(panels)(run)


def with_known_text_options(command: Callable[..., None]) -> Callable[..., None]:
    """The shared flags, and those for what is known of one text."""
    return with_recovery_options(command, _PANELS | _KNOWN_TEXT)
