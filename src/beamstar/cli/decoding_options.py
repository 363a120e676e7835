"""The flags that `decode`, `diagnose` and `tune` share, and what they make."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import typer

from beamstar._support.parallel import count_jobs
from beamstar.cli.boosts import read_boosts
from beamstar.cli.flags import Flags, with_flags
from beamstar.errors import BeamstarError
from beamstar.io.files import COMPRESSED_SUFFIXES, name_of, read_text
from beamstar.io.formats import FileOptions
from beamstar.io.lists import read_list
from beamstar.io.texts import read_texts
from beamstar.io.values import parse_json
from beamstar.neural.settings import Settings
from beamstar.search.defaults import Stop
from beamstar.search.options import BeamOptions, Normalization, SearchOptions
from beamstar.steering.phrases import DEFAULT_WEIGHT

if TYPE_CHECKING:
    from beamstar.search.scorer import Scorer

Texts = list[str] | None
Given: TypeAlias = dict[str, Any]
"""The flags that were given, by name. Typer has checked each against the type in its table."""

_FUSE_WEIGHT = 0.3
_NOT_SETTINGS = ("prompt", "no_chat", "fuse", "fuse_weight")  # the rest of MODEL goes to load_model

MODEL: Flags = {
    "prompt": (
        str | None,
        'Text to put before each input, such as "translate English to German: ".',
    ),
    "revision": (str | None, "A branch, tag or commit on the Hub. hf:NAME@REVISION says the same."),
    "subfolder": (str | None, "The folder within MODEL that holds the model."),
    "engine": (
        Literal["auto", "torch", "fast"] | None,
        "What runs a Hugging Face model. auto, the default, takes fast where it can.",
    ),
    "device": (str | None, "A torch device, such as cuda. The default is the CPU."),
    "int8": (bool, "Round the weights to bytes: faster, and outputs may change."),
    "threads": (int | None, "Threads for a Hugging Face model. The default is one a core."),
    "prompt_cache_mb": (
        int | None,
        f"Memory for the keys and values of earlier prompts ({Settings.prompt_cache_mb}).",
    ),
    "chat": (bool, "Send each input as a user's message, through the model's chat template."),
    "no_chat": (bool, "Give a chat model the raw text, with no note about --chat."),
    "system": (str | None, "A system message. It implies --chat."),
    "chat_template_kwargs": (
        str | None,
        """Variables for the chat template, such as '{"enable_thinking": false}'.""",
    ),
    "repetition_penalty": (
        float | None,
        "Above 1, make tokens that have come before less likely.",
    ),
    "source_language": (str | None, "The input's language, for NLLB, M2M100 or mBART."),
    "target_language": (str | None, "The language to translate into, such as deu_Latn or de."),
    "keep_special_tokens": (bool, "Show special tokens, such as <extra_id_0>, in the text."),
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
    "allowed": (str | None, "A file of the allowed outputs, one a line, or a saved .catalogue."),
    "no_repeat": (int | None, "Repeat no run of this many tokens."),
    "stop_at": (Texts, "End the output once it holds this text; \\n is a line break. Repeatable."),
    "regex": (str | None, "A regular expression that the whole output must match."),
    "json_schema": (str | None, "A file with a JSON Schema that must accept the output."),
    "grammar": (str | None, "A file with a grammar of the output, in Lark or GBNF."),
}
BOOSTS: Flags = {
    "boost": (Texts, "A phrase to favour, without requiring it. Repeat it for more."),
    "boost_file": (str | None, "A list of such phrases; a line may end in `, WEIGHT`."),
    "boost_weight": (float | None, f"How strongly they are favoured ({DEFAULT_WEIGHT:g})."),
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
        "When a beam ends. safe: when nothing in it can still win. auto: early and without loops "
        "for a Hugging Face model, and else safe. reply: soon after the answer. The default is the "
        "model's: reply for a chat model, and usually auto.",
    ),
    "max_rows": (int | None, f"The most prefixes in one model call ({BeamOptions.max_rows})."),
}
BEAM: Flags = {
    "beam_width": (
        int | None,
        f"Prefixes kept at each step (the model's, or {BeamOptions.beam_width}).",
    ),
    "alpha": (
        float | None,
        "Length normalisation: 0 is none, and 1 is the mean "
        f"(the model's, or {BeamOptions.alpha}).",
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
Text = Annotated[str | None, typer.Argument(help="One input.", show_default=False)]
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
    panels = {
        "The search": search | OBJECTIVE,
        "Constraints": CONSTRAINTS | BOOSTS,
        "The model": MODEL,
    }
    return with_flags(panels)


def options_of(kind: type[SearchOptions], model: str, flags: Given) -> Given:
    """The flags that are options of a search, checked before the model is loaded."""
    from beamstar.neural.names import is_ngram

    options = {field.name: flags[field.name] for field in fields(kind) if field.name in flags}
    if is_ngram(model):  # It would often rather end the sentence than go on.
        options.setdefault("min_length", 1)
    # The model may give the width, so until it is loaded, any number of groups will do.
    kind.of({"beam_width": max(options.get("groups", 1), 1)} | options)
    return options


def files_of(model: str, flags: Given) -> list[str | None]:
    """The files that the model and the flags may name."""
    named = map(flags.get, ("allowed", "grammar", "json_schema", "boost_file", "glossary"))
    return [model, *flags.get("fuse", []), *named]


def load_scorer(name: str, flags: Given, file_options: FileOptions) -> "Scorer":
    """The model, fused and constrained as the flags say."""
    from beamstar.steering.constrain import constrain

    scorer, constraints = load_unconstrained(name, flags, file_options)
    return constrain(scorer, **constraints)


def load_unconstrained(
    name: str, flags: Given, file_options: FileOptions
) -> tuple["Scorer", Given]:
    """The model, fused and boosted as the flags say, and the arguments of `constrain`."""
    from beamstar.models import load_model
    from beamstar.steering.fuse import fuse

    others = flags.get("fuse", [])
    weights = flags.get("fuse_weight", [_FUSE_WEIGHT] * len(others))
    if len(weights) != len(others):
        raise BeamstarError(f"{len(others)} --fuse and {len(weights)} --fuse-weight: give one each")
    constraints = _constraints(flags, file_options)
    boosted = read_boosts(flags.get("boost", []), flags.get("boost_file"), file_options)
    if "boost_weight" in flags and not flags.keys() & {"boost", "boost_file"}:
        raise BeamstarError("--boost-weight does nothing without --boost or --boost-file")
    settings = {key: flags[key] for key in MODEL if key in flags and key not in _NOT_SETTINGS}
    if "no_chat" in flags:
        if flags.keys() & {"chat", "system"}:
            raise BeamstarError("--no-chat cannot go with --chat or --system")
        settings["chat"] = False
    if "chat_template_kwargs" in flags:
        given = flags["chat_template_kwargs"]
        settings["chat_template_kwargs"] = parse_json(given, "--chat-template-kwargs")
    scorer: Scorer = load_model(name, **settings)
    if torch := sys.modules.get("torch"):  # By itself, it ignores a container's CPU quota.
        torch.set_num_threads(settings.get("threads") or count_jobs(most=torch.get_num_threads()))
    if others:
        scorer = fuse([(scorer, 1.0), *zip(map(load_model, others), weights, strict=True)])
    if boosted:
        from beamstar.steering.boost import boost

        scorer = boost(scorer, boosted, flags.get("boost_weight", DEFAULT_WEIGHT))
    if is_catalogue(flags.get("allowed", "")):
        from beamstar.steering.catalogue import Catalogue

        constraints["allowed"] = Catalogue.load(flags["allowed"], scorer)
    return scorer, constraints


def is_catalogue(name: str) -> bool:
    """Whether a file's name says that it is a saved catalogue, compressed or not."""
    return name.lower().endswith(tuple(f".catalogue{end}" for end in ("", *COMPRESSED_SUFFIXES)))


def _constraints(flags: Given, file_options: FileOptions) -> Given:
    """The arguments of `constrain`, with the files that flags name read."""
    constraints = {key: flags[key] for key in CONSTRAINTS if key in flags}
    if "one_of" in constraints:
        constraints["one_of"] = [phrases.split("|") for phrases in flags["one_of"]]
    if "stop_at" in constraints:  # Outputs show their line breaks and tabs so.
        typed = flags["stop_at"]
        constraints["stop_at"] = list(
            dict.fromkeys([*typed, *(t.replace("\\n", "\n").replace("\\t", "\t") for t in typed)])
        )
    if "allowed" in constraints and not is_catalogue(flags["allowed"]):
        constraints["allowed"] = read_list(flags["allowed"], file_options)
    if "grammar" in constraints:
        constraints["grammar"] = read_text(flags["grammar"], encoding=file_options.encoding)
    if "json_schema" in constraints:
        constraints["json_schema"] = _read_schema(flags["json_schema"], file_options.encoding)
    return constraints


def _read_schema(source: str, encoding: str | None) -> str:
    if source.lstrip().startswith("{"):
        raise BeamstarError("--json-schema takes the name of a file, not the schema itself")
    parse_json(text := read_text(source, encoding=encoding), name_of(source))
    return text


def streamed_inputs(
    text: str | None, source: str | None, file_options: FileOptions
) -> Iterator[str | None]:
    """Each line as it comes, and None for a blank one."""
    if text is not None and source is not None:
        raise BeamstarError("give either TEXT or -i FILE, not both")
    if text is not None:  # It may be empty, or end in a space or a line break, on purpose.
        return iter([text])
    return (line.strip() or None for line in read_inputs(source, file_options))


def read_inputs(source: str | None, file_options: FileOptions) -> Iterator[str]:
    if source is None and sys.stdin.isatty():
        raise BeamstarError("no input: give -i FILE, or pipe lines in")
    return read_texts(source or "-", file_options)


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
    model: str, source: str | None, references: str, flags: Given, file_options: FileOptions
) -> tuple["Scorer", dict[int, str], list[str]]:
    """The scorer, the inputs by line number, and their references. Blank inputs are left out."""
    lines = list(read_inputs(source, file_options))
    answers = list(read_texts(references, file_options))
    pairs = _paired(lines, answers, source or "-", references)
    scorer = load_scorer(model, flags, file_options)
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
