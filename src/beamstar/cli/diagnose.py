"""`beamstar diagnose`"""

import textwrap
from typing import Annotated

import typer

from beamstar.cli import decoding_options as shared
from beamstar.cli import output
from beamstar.cli.decode import one_line
from beamstar.cli.file_flags import with_file_flags
from beamstar.io.formats import FileOptions
from beamstar.search.options import DIAGNOSIS_BUDGET, BeamOptions

_NAMES = {
    "correct": "Output equals reference",
    "search_error": "Search error",
    "model_error": "Model error",
    "out_of_reach": "Reference out of reach",
    "better_found": "A* found a better output",
    "proved_best": "A* proved the output best",
    "undecided": "A* undecided",
}
_EXAMPLES = 3


def register(app: typer.Typer) -> None:
    app.command()(diagnose)


@with_file_flags
@shared.with_decoding_flags(shared.BEAM)
def diagnose(
    file_options: FileOptions,
    flags: shared.Given,
    model: shared.Model,
    references: shared.References,
    source: shared.Source = None,
    max_expanded: Annotated[
        int, typer.Option(min=1, help="A*'s budget: prefixes scored for each input.")
    ] = DIAGNOSIS_BUDGET,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object, with every input's verdict.")
    ] = False,
) -> None:
    """Find out whether the search or the model is at fault for wrong outputs."""
    from beamstar.analysis import diagnose as diagnosis

    options = shared.options_of(BeamOptions, model, flags)
    scorer, inputs, answers = shared.development_set(model, source, references, flags, file_options)
    with output.progress("Diagnosing", len(inputs)) as advance:
        options |= {"max_expanded": max_expanded, "progress": advance}
        found = diagnosis.diagnose(scorer, list(inputs.values()), answers, **options)
    if as_json:
        record = found.to_dict()
        record["cases"] = [{"line": n} | c for n, c in zip(inputs, record["cases"], strict=True)]
        output.print_json(record)
        return
    for name, share in found.shares.items():
        output.print_line(f"{_NAMES[name]:<26}{round(share * len(inputs)):>7,}{share:>7.0%}")
    for advice in found.advice:
        output.print_line("\n" + textwrap.fill(advice, 88))
    missed = [
        (number, case)
        for number, case in zip(inputs, found.cases, strict=True)
        if case.verdict == "search_error" or case.better is not None
    ]
    for number, case in missed[:_EXAMPLES]:
        output.print_line(f"\nLine {number}")
        for label, score, text in (
            ("output", case.output_score, case.output),
            ("reference", case.reference_score, case.reference),
            ("A*", case.better_score, case.better),
        ):
            if score is not None and text is not None:
                output.print_line(f"  {label:<10}{score:>8.3f}  {one_line(text)}")
