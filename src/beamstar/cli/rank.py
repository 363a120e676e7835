"""`beamstar rank`"""

from typing import Annotated

import typer

from beamstar._support.parallel import batches_as_they_come
from beamstar.cli import decoding_options as shared
from beamstar.cli import output
from beamstar.cli.decode import one_line
from beamstar.cli.file_flags import with_file_flags
from beamstar.cli.flags import with_flags
from beamstar.errors import BeamstarError
from beamstar.io.files import may_block, name_of
from beamstar.io.formats import FileOptions
from beamstar.io.lists import read_list
from beamstar.search.options import SearchOptions


def register(app: typer.Typer) -> None:
    app.command()(rank)


@with_file_flags
@with_flags({"The model": shared.MODEL})
def rank(
    file_options: FileOptions,
    flags: shared.Given,
    model: shared.Model,
    text: shared.Text = None,
    source: shared.Source = None,
    choice: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A choice. Repeat it for each.")
    ] = None,
    choices: Annotated[
        str | None, typer.Option(metavar="FILE", help="A file of choices, one a line.")
    ] = None,
    end: Annotated[
        bool,
        typer.Option(
            help="Whether a choice is the whole output. --no-end ranks how a text goes on."
        ),
    ] = True,
    top: Annotated[
        int | None,
        typer.Option(
            min=1, help="Print only this many choices for each input.", show_default="all"
        ),
    ] = None,
    batch_size: Annotated[
        int, typer.Option(min=1, help="Inputs scored at once.")
    ] = SearchOptions.batch_size,
    max_rows: Annotated[
        int, typer.Option(min=1, help="The most prefixes in one model call.")
    ] = SearchOptions.max_rows,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object for each input.")
    ] = False,
) -> None:
    """Give the probability of each of some choices as the output for each input.

    For one TEXT, each choice gets a line, best first: its share of the probability, a tab and its
    text. For a file, each input gets one line, with those pairs between tabs.
    """
    from beamstar.steering.rank import rankings

    if bool(choice) == (choices is not None):
        raise BeamstarError("give either --choice TEXT for each choice, or --choices FILE")
    if choices == "-" and text is None and source in (None, "-"):
        raise BeamstarError("the inputs and the choices cannot both come from standard input")
    entries = choice or read_list(choices or "-", file_options)
    if not entries:
        raise BeamstarError(f"{name_of(choices or '-')}: there are no choices")
    lines = (line or "" for line in shared.streamed_inputs(text, source, file_options))
    is_live = text is None and may_block(source)
    whole = [] if is_live else list(lines)  # A bad file is refused before the work.
    scorer, done = shared.load_scorer(model, flags, file_options), 0
    with output.progress("Ranking", None if is_live else len(whole)) as advance:
        for batch in batches_as_they_come(lines, batch_size) if is_live else [whole]:
            numbered = {n: s for n, s in enumerate(batch, done + 1) if s or text is not None}
            inputs = shared.prompted(
                scorer, numbered, source or "-" if text is None else None, flags
            )
            results = rankings(scorer, inputs, entries, end, batch_size, max_rows)
            for number in range(done + 1, done + len(batch) + 1):
                ranked = next(results)[:top] if number in numbered else []
                pairs = [f"{each.probability:.4g}\t{one_line(each.text)}" for each in ranked]
                if as_json:
                    output.print_json({"choices": [each.to_dict() for each in ranked]})
                else:
                    output.print_line(("\t" if text is None else "\n").join(pairs))
                advance(1)
            done += len(batch)
