"""`beamstar decode`"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from beamstar.cli import decoding_options as shared
from beamstar.cli import output
from beamstar.cli.file_flags import with_file_flags
from beamstar.cli.flags import Flags
from beamstar.errors import BeamstarError
from beamstar.io.files import may_block
from beamstar.io.formats import FileOptions
from beamstar.io.glossaries import read_glossary
from beamstar.io.writing import check_output
from beamstar.search.options import AStarOptions, BeamOptions, Prune

if TYPE_CHECKING:
    from beamstar.cli.decode_lines import DecodedLine, Line
    from beamstar.search.observer import Step
    from beamstar.search.scorer import Scorer

_BEAM_ONLY: Flags = {
    "groups": (int | None, "Split the beam into groups that avoid each other's tokens."),
    "diversity": (float | None, f"How hard groups avoid each other ({BeamOptions.diversity:g})."),
    "sample": (bool, "Draw the n-best without replacement, instead of maximising."),
    "seed": (int | None, f"The seed of --sample ({BeamOptions.seed})."),
}
_ASTAR_ONLY: Flags = {
    "max_expanded": (
        int | None,
        f"A*'s budget: prefixes scored for each input ({AStarOptions.max_expanded:,}).",
    ),
    "max_states": (int | None, f"The most prefixes in A*'s queue ({AStarOptions.max_states:,})."),
    "prune": (Prune | None, f"What A* drops when its queue is full ({AStarOptions.prune})."),
}
_OWN: Flags = {
    "search": (
        Literal["beam", "astar", "greedy"] | None,
        "beam by default. astar looks for a proof.",
    ),
    "n_best": (int | None, f"Outputs for each input, separated by tabs ({BeamOptions.n_best})."),
    "split": (
        Literal["auto", "sentences", "none"] | None,
        "Decode each sentence of a line alone, and join them. auto, the default, does so for a "
        "translation model or one of T5's translation prompts.",
    ),
    "glossary": (
        str | None,
        "A table with the columns source and target. A target term is required where its source "
        "term stands, and may take an ending.",
    ),
}
_ABOUT_WHOLE_OUTPUTS = [name for name in shared.CONSTRAINTS if name not in ("ban", "no_repeat")]
_BREAKS = re.compile("[\t\n\v\f\r\x1c-\x1e\x85\u2028\u2029]")


def register(app: typer.Typer) -> None:
    app.command()(decode)


@with_file_flags
@shared.with_decoding_flags(_OWN | shared.BEAM | _BEAM_ONLY | _ASTAR_ONLY)
def decode(
    file_options: FileOptions,
    flags: shared.Given,
    model: shared.Model,
    text: shared.Text = None,
    source: shared.Source = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each result as JSON, with its scores and proof.")
    ] = False,
    trace: Annotated[
        str | None, typer.Option(metavar="PAGE", help="Draw the search in this HTML file.")
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="Show in the trace where this output fell off the beam. Give one for each input.",
        ),
    ] = None,
) -> None:
    """Find the most probable output of a model for each input."""
    if reference and trace is None:
        raise BeamstarError("--reference is for --trace; to score references, use diagnose")
    kind, given = _options(model, flags)
    if trace is not None:
        check_output(
            trace, [None if text is not None else source or "-", *shared.files_of(model, flags)]
        )
    texts: Iterable[str | None] = shared.streamed_inputs(text, source, file_options)
    total = None
    if trace is not None or not may_block(source):
        total = len(texts := list(texts))  # A bad file is refused before the work.
    terms = read_glossary(flags["glossary"], file_options) if "glossary" in flags else None
    scorer, constraints = shared.load_unconstrained(model, flags, file_options)
    prompt, split = flags.get("prompt", ""), flags.get("split", "auto")
    options = kind.with_defaults(scorer.search_defaults, given)

    from beamstar.cli.decode_lines import decode_lines, split_lines
    from beamstar.documents.glossary import Glossary, with_glossary
    from beamstar.documents.required import RequiredInLine
    from beamstar.documents.sentences import SourceReader
    from beamstar.steering.constrain import constrain

    read = SourceReader(scorer, prompt)
    if terms:
        scorer = with_glossary(scorer, Glossary(terms), read)
    whole = [name for name in _ABOUT_WHOLE_OUTPUTS if name in flags]
    whole += ["reference"] * bool(reference)
    required = None
    if whole and split == "auto" and trace is None and {*whole} <= {"require", "one_of"}:
        others = {name: value for name, value in constraints.items() if name not in whole}
        sets = [[phrase] for phrase in flags.get("require", [])] + constraints.get("one_of", [])
        required, whole = RequiredInLine(constrain(scorer, **others), sets), []
    scorer = constrain(scorer, **constraints)
    lines = split_lines(
        (None if line is None else prompt + line for line in texts),
        read,
        split,
        f"--{whole[0].replace('_', '-')}" if whole else None,
    )
    decoded = (
        decode_lines(scorer, lines if total is None else list(lines), options, required)
        if trace is None
        else _traced(scorer, list(lines), options, trace, reference)
    )
    failures = 0
    with output.progress("Decoding", total) as advance:
        for each in decoded:
            if each.result.stop_reason == "error":
                if text is not None:
                    raise BeamstarError(each.result.reason)
                failures += 1
            _print(each, "" if text is not None else f"line {each.line.number}: ", as_json)
            advance(1)
    if failures:
        raise typer.Exit(2)


def _options(
    model: str, flags: shared.Given
) -> tuple[type[BeamOptions] | type[AStarOptions], shared.Given]:
    search = flags.get("search", "beam")
    foreign = {
        "beam": [*_ASTAR_ONLY],
        "astar": [*_BEAM_ONLY, "stop"],
        "greedy": [*_ASTAR_ONLY, *_BEAM_ONLY, "beam_width"],
    }[search]
    for name in foreign:
        if name in flags:
            raise BeamstarError(f"--{name.replace('_', '-')} does not apply to --search {search}")
    for name, needed in (("seed", "sample"), ("diversity", "groups")):
        if name in flags and needed not in flags:
            raise BeamstarError(f"--{name} does nothing without --{needed}")
    for cause, holds, idle in (
        ("--sample", "sample" in flags, {"alpha", "normalization", "reward", "stop"}),
        ("--search greedy", search == "greedy", {"n_best"}),
        ("--groups 1", flags.get("groups") == 1, {"diversity"}),
    ):
        if holds:
            for name in sorted(idle & flags.keys()):
                output.note(f"note: --{name.replace('_', '-')} has no effect with {cause}")
    kind = AStarOptions if search == "astar" else BeamOptions
    width = {"beam_width": 1} if search == "greedy" else {}
    return kind, shared.options_of(kind, model, flags | width)


def _traced(
    scorer: "Scorer",
    lines: list["Line"],
    options: BeamOptions | AStarOptions,
    page: str,
    references: list[str] | None,
) -> Iterable["DecodedLine"]:
    """Decode the lines, and then draw the first few searches."""
    from beamstar.cli.decode_lines import decode_lines
    from beamstar.report.trace import MAX_INPUTS, Tracer, write_trace

    inputs = [input for line in lines for input in line.inputs]
    tracer, results = Tracer(scorer, inputs, references or None), []
    # Only the first lines are watched, since an observer has a cost.
    cut = max([line.number for line in lines if line.inputs][:MAX_INPUTS], default=0)
    is_search = [bool(line.inputs) for line in lines[:cut] for _ in line.inputs or [""]]

    def watch(step: "Step") -> None:
        tracer(replace(step, input=sum(is_search[: step.input])))

    for each in decode_lines(scorer, lines[:cut], replace(options, observer=watch)):
        results += each.parts[: len(each.line.inputs)]
        yield each
    yield from decode_lines(scorer, lines[cut:], options)
    write_trace(page, tracer.finish(results, options), len(inputs))


def _print(decoded: "DecodedLine", where: str, as_json: bool) -> None:
    line, result, parts = decoded
    bests = [part.hypotheses[0] for part in parts if part.hypotheses]
    if result.reason:
        kind = "error" if result.stop_reason == "error" else "note"
        output.note(f"{kind}: {where}{result.reason}")
    elif as_json:
        pass
    elif cut := [len(best.tokens) for best in bests if not best.finished]:
        output.note(f"note: {where}cut at {cut[0]} token{'s' * (cut[0] != 1)} (--max-length)")
    elif any(best.shortened for best in bests):
        output.note(f"note: {where}closed early, to fit the length limit (--max-length)")
    elif not all(best.text for best in bests):
        what = "of a sentence " * bool(line.sentences)
        output.note(f"note: {where}the best output {what}is empty; raise --alpha or --min-length")
    if as_json:
        pairs = zip(line.sentences, parts, strict=False)
        sentences = [{"source": source.strip(), **part.to_dict()} for source, part in pairs]
        output.print_json(result.to_dict() | ({"sentences": sentences} if sentences else {}))
    else:
        output.print_line("\t".join(one_line(found.text) for found in result.hypotheses))


def one_line(text: str) -> str:
    """An output with its tabs and line breaks spelled out, so that it keeps to its line."""
    return _BREAKS.sub(lambda found: found[0].encode("unicode_escape").decode(), text.strip(" "))
