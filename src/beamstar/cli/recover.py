"""`beamstar recover`"""

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from beamstar.cli import output
from beamstar.cli.file_flags import with_file_flags
from beamstar.cli.recovery_options import RecoveryFlags, with_known_text_options
from beamstar.errors import BeamstarError
from beamstar.io.bags import read_bag_lines
from beamstar.io.files import name_of
from beamstar.io.formats import FileOptions
from beamstar.io.writing import check_output

if TYPE_CHECKING:
    from beamstar.recovery.cancellation import Halt
    from beamstar.recovery.result import Ordering, Recovery
    from beamstar.report.trace import Trace

_DIM, _BOLD, _PLAIN = "\x1b[2m", "\x1b[1m", "\x1b[0m"
_DOUBT_MARK = "¦"
_DOUBT = f" {_DIM}{_DOUBT_MARK}{_PLAIN} "


def register(app: typer.Typer) -> None:
    """Add the command. Words such as `-5` are no options."""
    app.command(context_settings={"ignore_unknown_options": True})(recover)


@with_file_flags
@with_known_text_options
def recover(
    file_options: FileOptions,
    settings: RecoveryFlags,
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[WORD]...", help="One bag.", show_default=False)
    ] = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--input",
            "-i",
            metavar="FILE",
            help="A bag on each line: words, or a JSON object of counts.",
            show_default="standard input",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each result as JSON, with its proof and bound.")
    ] = False,
    written: Annotated[
        bool, typer.Option("--written", help="Print the text with capitals and punctuation.")
    ] = False,
    page: Annotated[
        str | None,
        typer.Option("--trace", metavar="PAGE", help="Draw the first searches on an HTML page."),
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(help="Show in the trace where this original fell off the beam; one a bag."),
    ] = None,
) -> None:
    """Put a bag of words back in order.

    A failed recovery does not show that an index is safe.
    """
    if settings.options.examples == "-" and not words and source in (None, "-"):
        raise BeamstarError("the bags and the examples cannot both come from standard input")
    lines = _lines(words, source, file_options)
    if page is not None:
        check_output(page, [None if words else source or "-", *settings.files()])
    from beamstar.recovery.bag.index import parse_line
    from beamstar.recovery.cancellation import map_cancellable
    from beamstar.recovery.recoverer import Recoverer

    options, jobs = settings.read_options(file_options), settings.jobs
    if words and options.neural is None and jobs is None:
        jobs = 1  # One bag takes one core, and counting the cores takes a twentieth of a short run.
    recoverer = Recoverer(settings.lm, options, jobs)
    traces = _traces(page, reference or [])

    def attempt(numbered: tuple[int, str], halt: "Halt") -> tuple[str, "Recovery"]:
        number, line = numbered
        where = "" if words else f"{name_of(source or '-')}, line {number}: "
        trace = traces[number - 1] if number <= len(traces) else None
        try:
            result = recoverer(parse_line(line), halt, observer=trace, progress=output.progress)
        except BeamstarError as error:
            raise BeamstarError(f"{where}{error}") from error
        if trace:
            trace.title, trace.result = line, result
        return where, result

    done, is_explained = 0, False
    numbered = enumerate(lines, 1)
    for where, result in map_cancellable(
        attempt, numbered, recoverer.jobs, read_in_background=True
    ):
        done += 1
        if result.unknown:
            output.note(f"note: {where}unknown words: {' '.join(result.unknown)}")
        for note in result.notes:
            output.note(f"note: {where}{note}")
        if as_json:
            output.print_json(result.to_dict())
        elif output.shows_styles():
            shown = "\t".join(_styled(ordering, written) for ordering in result.hypotheses)
            print(shown, flush=True)
            if _DOUBT in shown and not is_explained:
                output.note(
                    f"note: {_DOUBT_MARK} stands between words that are probably not neighbours"
                )
                is_explained = True
        else:
            output.print_line(
                "\t".join(h.written if written else h.text for h in result.hypotheses)
            )
    if page:
        from beamstar.report.trace import write_trace

        write_trace(page, traces[:done], done)


def _traces(page: str | None, references: list[str]) -> list["Trace"]:
    if page is None:
        if references:
            raise BeamstarError("--reference is for --trace")
        return []
    from beamstar.report.trace import MAX_INPUTS, Trace

    originals = [text.split() or None for text in references] + [None] * MAX_INPUTS
    return [Trace(reference=words, ranked_by="score") for words in originals[:MAX_INPUTS]]


def _lines(words: list[str] | None, source: str | None, file_options: FileOptions) -> Iterable[str]:
    if not words:
        if source is None and sys.stdin.isatty():
            output.note("type a bag of words on each line; end with Ctrl-D")
        return read_bag_lines(source or "-", file_options)
    if flag := next((word for word in words if re.match("--[a-z]", word)), None):
        raise BeamstarError(f"no such option: {flag}")
    if source is not None:
        raise BeamstarError("give words or --input, not both")
    return [" ".join(words)]


def _styled(ordering: "Ordering", written: bool) -> str:
    """Inserted words are dim and in brackets, certain runs bold, and doubtful neighbours marked."""
    if written:
        return output.printable(ordering.written)
    tokens = [output.printable(token) for token in ordering.tokens]
    for position in ordering.inserted:
        tokens[position] = f"{_DIM}[{tokens[position]}]{_PLAIN}"
    for position in {position for run in ordering.certain for position in range(*run)}:
        tokens[position] = f"{_BOLD}{tokens[position]}{_PLAIN}"
    gaps = ["", *(" " if confidence >= 0.5 else _DOUBT for confidence in ordering.confidence)]
    return "".join(gap + token for gap, token in zip(gaps, tokens, strict=False))
