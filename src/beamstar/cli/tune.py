"""`beamstar tune`"""

from collections.abc import Callable
from typing import Annotated

import typer

from beamstar.cli import decoding_options as shared
from beamstar.cli import output
from beamstar.cli.file_flags import with_file_flags
from beamstar.errors import BeamstarError
from beamstar.io.formats import FileOptions
from beamstar.io.writing import check_output
from beamstar.search.options import TUNING_ALPHAS, TUNING_WIDTHS, BeamOptions

_WIDTHS, _ALPHAS = (",".join(f"{n:g}" for n in each) for each in (TUNING_WIDTHS, TUNING_ALPHAS))


def register(app: typer.Typer) -> None:
    app.command()(tune)


@with_file_flags
@shared.with_decoding_flags({})
def tune(
    file_options: FileOptions,
    flags: shared.Given,
    model: shared.Model,
    references: shared.References,
    source: shared.Source = None,
    widths: Annotated[str, typer.Option(help="The beam widths to try.")] = _WIDTHS,
    alphas: Annotated[str, typer.Option(help="The length normalisations to try.")] = _ALPHAS,
    plot: Annotated[
        str | None, typer.Option(metavar="PAGE", help="Plot the table in this HTML or SVG file.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Try beam widths and alphas on a development set, and recommend the cheapest good pair."""
    from beamstar.analysis import tune as tuning
    from beamstar.report.tuning import write_tuning

    options = shared.options_of(BeamOptions, model, flags)
    options |= {
        "widths": _numbers("widths", widths, int),
        "alphas": _numbers("alphas", alphas, float),
    }
    if plot is not None:
        if plot.lower().endswith((".png", ".jpg", ".jpeg", ".pdf")):
            raise BeamstarError(f"--plot writes SVG or HTML: end {plot} in .svg or .html")
        check_output(plot, [source or "-", references, *shared.files_of(model, flags)])
    scorer, inputs, answers = shared.development_set(model, source, references, flags, file_options)
    with output.progress("Tuning", len(inputs)) as advance:
        found = tuning.tune(scorer, list(inputs.values()), answers, progress=advance, **options)
    if as_json:
        output.print_json(found.to_dict())
    else:
        output.print_line("Width  Alpha   BLEU   chrF  Length  Prefixes  Seconds")
        for t in found.trials:
            mark = "recommended" if t is found.recommended else "within noise" * t.within_noise
            output.print_line(
                f"{t.beam_width:>5}{t.alpha:>7g}{t.bleu:>7.1f}{t.chrf:>7.1f}{t.length_ratio:>8.3f}"
                f"{t.expanded:>10,}{t.seconds:>9.1f}  {'best, ' * (t is found.best)}{mark}".rstrip()
            )
        alone, chosen = sum(trial.expanded for trial in found.trials), found.recommended
        output.print_line(
            f"\nThe model scored {found.expanded:,} prefixes; separate runs would need {alone:,}.\n"
            + "The texts are too short for BLEU, so chrF decides.\n" * (found.measure == "chrf")
            + f"Recommended: --beam-width {chosen.beam_width} --alpha {chosen.alpha:g}"
        )
    if plot is not None:
        write_tuning(plot, found)


def _numbers(flag: str, text: str, kind: Callable[[str], float]) -> list[float]:
    try:
        return [kind(part) for part in text.replace(",", " ").split()]
    except ValueError:
        what = "whole numbers" if kind is int else "numbers"
        raise BeamstarError(f"--{flag} takes {what} between commas, not {text!r}") from None
