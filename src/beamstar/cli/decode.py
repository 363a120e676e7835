"""`beamstar decode`"""

import re
from collections.abc import Generator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from beamstar.cli import decoding_options as shared
from beamstar.cli import output
from beamstar.cli.file_flags import with_file_flags
from beamstar.cli.flags import Flags
from beamstar.errors import BeamstarError
from beamstar.io.formats import FileOptions
from beamstar.io.writing import check_output
from beamstar.search.options import AStarOptions, BeamOptions, Prune
from beamstar.search.result import Result

if TYPE_CHECKING:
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
}
_BATCHES_SORTED = 2
"""Lines are sorted by length within this many batches, so that output keeps coming."""
_BLANK = Result(
    hypotheses=[], optimal=False, bound=None, expanded=0, seconds=0, stop_reason="blank"
)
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
    options = _options(model, flags)
    if trace is not None:
        check_output(
            trace, [None if text is not None else source or "-", *shared.files_of(model, flags)]
        )
    count, numbered = shared.numbered_inputs(text, source, file_options)
    scorer = shared.load_scorer(model, flags, file_options)
    inputs = shared.prompted(scorer, numbered, None if text is not None else source or "-", flags)
    tracer = None
    if trace is not None:
        from beamstar.report.trace import Tracer, write_trace

        tracer = Tracer(scorer, inputs, reference or None)
    results = _in_order(scorer, inputs, replace(options, observer=tracer))
    traced = []
    for number in range(1, count + 1):
        result = next(results) if number in numbered else _BLANK
        _print(result, "" if text is not None else f"line {number}: ", as_json)
        if tracer and number in numbered:
            traced.append(result)
    results.close()
    if tracer and trace:
        write_trace(trace, tracer.finish(traced, options), len(inputs))


def _options(model: str, flags: shared.Given) -> BeamOptions | AStarOptions:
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
    return kind(
        **shared.options_of(kind, model, flags | ({"beam_width": 1} if search == "greedy" else {}))
    )


def _in_order(
    scorer: "Scorer", inputs: list[str], options: BeamOptions | AStarOptions
) -> Generator[Result, None, None]:
    from beamstar.search.astar.search import astar_results
    from beamstar.search.beam.search import beam_results

    window, due, early = _BATCHES_SORTED * options.batch_size, 0, {}
    with output.progress("Decoding", len(inputs) if len(inputs) > 1 else None) as advance:
        for first in range(0, len(inputs), window):
            part = inputs[first : first + window]
            for index, result in (
                astar_results(scorer, part, options, first)
                if isinstance(options, AStarOptions)
                else beam_results(scorer, part, options, first)
            ):
                advance(1)
                early[index] = result
                while due in early:
                    yield early.pop(due)
                    due += 1
            options = replace(options, observer=None)  # A trace shows the first few inputs.


def _print(result: Result, where: str, as_json: bool) -> None:
    if result.reason:
        output.note(f"note: {where}{result.reason}")
    elif result.hypotheses and not result.hypotheses[0].finished and not as_json:
        length = len(result.hypotheses[0].tokens)
        output.note(f"note: {where}cut at {length} token{'s' * (length != 1)} (--max-length)")
    elif result.hypotheses and result.hypotheses[0].shortened and not as_json:
        output.note(f"note: {where}closed early, to fit the length limit (--max-length)")
    elif result.hypotheses and not result.text and not as_json:
        output.note(f"note: {where}the best output is empty; raise --alpha or --min-length")
    if as_json:
        output.print_json(result.to_dict())
    else:
        output.print_line("\t".join(one_line(found.text) for found in result.hypotheses))


def one_line(text: str) -> str:
    """An output with its tabs and line breaks spelled out, so that it keeps to its line."""
    return _BREAKS.sub(lambda found: found[0].encode("unicode_escape").decode(), text.strip(" "))
