"""The flags that `decode`, `diagnose` and `tune` share, and what they make."""

import sys
from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import typer

from beamstar._support.files import name_of, read_lines
from beamstar.cli.flags import Flags, with_flags
from beamstar.errors import BeamstarError
from beamstar.search.options import BeamOptions, Normalization, SearchOptions, Stop

if TYPE_CHECKING:
    from beamstar.search.scorer import Scorer

Texts = list[str] | None
Given: TypeAlias = dict[str, Any]
"""The flags that were given, by name. Typer has checked each against the type in its table."""

_FUSE_WEIGHT = 0.3

MODEL: Flags = {
    "prompt": (
        str | None,
        'Text to put before each input, such as "translate English to German: ".',
    ),
    "engine": (
        Literal["auto", "torch", "fast"] | None,
        "What runs a Hugging Face model. auto, the default, takes fast where it can.",
    ),
    "device": (str | None, "A torch device, such as cuda. The default is the CPU."),
    "int8": (bool, "Round the weights to bytes: faster, and outputs may change."),
    "threads": (int | None, "Threads for a Hugging Face model. The default is one a core."),
    "fuse": (Texts, "Add another MODEL's scores: one with the same tokens, or an n-gram model."),
    "fuse_weight": (list[float] | None, f"The weight of each fused model ({_FUSE_WEIGHT})."),
}
CONSTRAINTS: Flags = {
    "require": (Texts, "A phrase that the output must hold. Repeat it for more."),
    "one_of": (
        Texts,
        "Phrases between bars, such as 'cat|dog', one of which the output must hold.",
    ),
    "ban": (Texts, "A phrase that the output must not hold. Repeat it for more."),
    "prefix": (str | None, "Text that the output must start with."),
    "allowed": (str | None, "A file of the allowed outputs, one a line."),
    "no_repeat": (int | None, "Repeat no run of this many tokens."),
    "stop_at": (Texts, "End the output once it holds this text; \\n is a line break. Repeatable."),
}
OBJECTIVE: Flags = {
    "normalization": (
        Normalization | None,
        "Divide by length**alpha (power) or ((5 + length) / 6)**alpha (gnmt). "
        f"The default is {BeamOptions.normalization}.",
    ),
    "reward": (float | None, f"Add this to the score for each token ({BeamOptions.reward:g})."),
    "min_length": (
        int | None,
        "The fewest tokens before the end. The default is the model's; 1 for an n-gram model.",
    ),
    "max_length": (
        int | None,
        "The most tokens to generate, with the end. The default is the model's.",
    ),
    "stop": (
        Stop | None,
        f"When a beam ends ({BeamOptions.stop}). safe: when nothing in it can still win.",
    ),
    "max_rows": (int | None, f"The most prefixes in one model call ({BeamOptions.max_rows})."),
}
BEAM: Flags = {
    "beam_width": (int | None, f"Prefixes kept at each step ({BeamOptions.beam_width})."),
    "alpha": (
        float | None,
        f"Length normalisation: 0 is none, and 1 is the mean ({BeamOptions.alpha}).",
    ),
    "batch_size": (int | None, f"Inputs searched at once ({BeamOptions.batch_size})."),
}

Model = Annotated[
    str,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="hf:NAME, a Hugging Face folder, an n-gram model's file, or default.",
        show_default=False,
    ),
]
Source = Annotated[
    str | None,
    typer.Option(
        "--input", "-i", metavar="FILE", help="One input a line.", show_default="standard input"
    ),
]
References = Annotated[
    str,
    typer.Option(metavar="FILE", help="The right output for each line.", show_default=False),
]


def with_decoding_flags(search: Flags) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the shared flags and its own `search` flags, as its parameter `flags`."""
    panels = {"The search": search | OBJECTIVE, "Constraints": CONSTRAINTS, "The model": MODEL}
    return with_flags(panels)


def options_of(kind: type[SearchOptions], model: str, flags: Given) -> Given:
    """The flags that are options of a search, checked before the model is loaded."""
    from beamstar.models import is_ngram

    options = {field.name: flags[field.name] for field in fields(kind) if field.name in flags}
    if is_ngram(model):  # It would often rather end the sentence than go on.
        options.setdefault("min_length", 1)
    kind.of(options)
    return options


def load_scorer(name: str, flags: Given) -> "Scorer":
    """The model, fused and constrained as the flags say."""
    from beamstar.models import load_model
    from beamstar.steering.constrain import constrain
    from beamstar.steering.fuse import fuse

    others = flags.get("fuse", [])
    weights = flags.get("fuse_weight", [_FUSE_WEIGHT] * len(others))
    if len(weights) != len(others):
        raise BeamstarError(f"{len(others)} --fuse and {len(weights)} --fuse-weight: give one each")
    constraints = {key: flags[key] for key in CONSTRAINTS if key in flags}
    if "one_of" in constraints:
        constraints["one_of"] = [phrases.split("|") for phrases in flags["one_of"]]
    if "stop_at" in constraints:  # Outputs show their line breaks and tabs so.
        typed = flags["stop_at"]
        constraints["stop_at"] = list(
            dict.fromkeys([*typed, *(t.replace("\\n", "\n").replace("\\t", "\t") for t in typed)])
        )
    if "allowed" in constraints:
        constraints["allowed"] = list(filter(None, map(str.strip, read_lines(flags["allowed"]))))
    settings = {key: flags[key] for key in ("engine", "device", "int8", "threads") if key in flags}
    scorer: Scorer = load_model(name, **settings)
    if "threads" in settings and "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(settings["threads"])
    if others:
        scorer = fuse([(scorer, 1.0), *zip(map(load_model, others), weights, strict=True)])
    return constrain(scorer, **constraints)


def read_inputs(source: str | None) -> list[str]:
    if source is None and sys.stdin.isatty():
        raise BeamstarError("no input: give -i FILE, or pipe lines in")
    return list(read_lines(source or "-"))


def prompted(
    scorer: "Scorer", lines: dict[int, str], source: str | None, flags: Given
) -> list[str]:
    """The model's inputs for some numbered lines. A bad one is named before any work is done."""
    inputs = [flags.get("prompt", "") + line for line in lines.values()]
    for number, input in zip(lines, inputs, strict=True):
        try:
            scorer.start([input])
        except BeamstarError as error:
            where = f"{name_of(source)}, line {number}: " if source else ""
            raise BeamstarError(f"{where}{error}") from error
    return inputs


def development_set(
    model: str, source: str | None, references: str, flags: Given
) -> tuple["Scorer", dict[int, str], list[str]]:
    """The scorer, the inputs by line number, and their references. Blank inputs are left out."""
    lines, answers = read_inputs(source), list(read_lines(references))
    pairs = _paired(lines, answers, source or "-", references)
    scorer = load_scorer(model, flags)
    inputs = prompted(scorer, {n: line for n, (line, _) in pairs.items()}, source or "-", flags)
    return scorer, dict(zip(pairs, inputs, strict=True)), [answer for _, answer in pairs.values()]


def _paired(
    lines: list[str], answers: list[str], source: str, references: str
) -> dict[int, tuple[str, str]]:
    for each in (lines, answers):  # An editor may leave blank lines at the end of either.
        while len(each) > min(len(lines), len(answers)) and not each[-1].strip():
            each.pop()
    if len(lines) != len(answers):
        raise BeamstarError(
            f"{name_of(source)} has {len(lines):,} lines and {name_of(references)} has "
            f"{len(answers):,}; each input needs one reference"
        )
    numbered = enumerate(zip(map(str.strip, lines), map(str.strip, answers), strict=True), 1)
    if not (pairs := {number: pair for number, pair in numbered if pair[0]}):
        raise BeamstarError(f"{name_of(source)}: there are no inputs")
    return pairs
