"""The flags that `recover`, `evaluate` and `audit` share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any

import typer

from beamstar.recovery.options import Breaks, Heuristic, Kind, Options, Prune, Search

Model = Annotated[
    str | None,
    typer.Option(
        "--lm",
        metavar="MODEL",
        help="An n-gram model's file (ours, ARPA or Sphinx).",
        show_default="the default English model",
    ),
]
Jobs = Annotated[
    int | None, typer.Option(help="Documents to work on at once.", show_default="one a core")
]

_INDEX, _SEARCH = "The index", "The search"
_FLAGS: dict[str, tuple[Any, str, str]] = {
    "kind": (Kind, _INDEX, "What the index keeps: all counts, counts without stop words, presence alone, or pairs."),
    "length": (int | None, _INDEX, "The document's length in tokens, instead of an estimate."),
    "stop_words": (str, _INDEX, "The words left out: english, sklearn, one-letter or a file. Join several with +."),
    "estimator": (str | None, _INDEX, "A length estimator from fit-length."),
    "breaks": (Breaks, _INDEX, "Search for sentence breaks. auto: past 80 words, or with two end marks."),
    "search": (Search, _SEARCH, "auto widens its beam until it has a proof or its budget is spent."),
    "heuristic": (Heuristic | None, _SEARCH, "The future cost. Usually lagrangian for auto, unigram for beam, admissible for astar."),
    "prune": (Prune, _SEARCH, "What A* drops when its queue is full."),
    "beam_width": (int | None, _SEARCH, "The beam's width (512), or auto's widest beam."),
    "max_states": (int | None, _SEARCH, "The most prefixes held in memory (100,000 for astar)."),
    "n_best": (int, _SEARCH, "How many distinct orderings to find."),
    "time_limit": (float | None, _SEARCH, "Seconds a document; then the best so far is given."),
}  # fmt: skip


@dataclass(frozen=True)
class Settings:
    """What the shared flags say."""

    lm: str | None
    jobs: int | None
    options: Options


def with_recovery_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the shared flags. It receives them as its parameter `settings`."""
    defaults = {field.name: field.default for field in fields(Options)}
    flags = [("lm", Model, None), ("jobs", Jobs, None)] + [
        (name, Annotated[kind, typer.Option(help=text, rich_help_panel=panel)], defaults[name])
        for name, (kind, panel, text) in _FLAGS.items()
    ]

    @functools.wraps(command)
    def run(lm: str | None, jobs: int | None, **arguments: Any) -> None:
        options = Options(**{name: arguments.pop(name) for name in _FLAGS})
        command(settings=Settings(lm, jobs, options), **arguments)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=hint, default=default)
        for name, hint, default in flags
    ]
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in [*own, *shared]}
    return run
