"""`beamstar evaluate`"""

from dataclasses import asdict
from typing import Annotated

import typer

from beamstar._support.options import check_whole
from beamstar.cli import output
from beamstar.cli.file_flags import with_file_flags
from beamstar.cli.recovery_options import RecoveryFlags, with_recovery_options
from beamstar.errors import BeamstarError
from beamstar.io.files import name_of
from beamstar.io.formats import FileOptions
from beamstar.io.texts import read_texts
from beamstar.recovery.options import MAX_WORDS


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(evaluate)


@with_file_flags
@with_recovery_options
def evaluate(
    file_options: FileOptions,
    settings: RecoveryFlags,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A sentence on each line, or -.")],
    sentences: Annotated[int, typer.Option(help="Join this many lines into each document.")] = 1,
    true_length: Annotated[
        bool, typer.Option("--true-length", help="Give each document's length, not an estimate.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Turn each line of a text into its index, recover it, and measure what comes back.

    A low score does not show that an index is safe.
    """
    from beamstar.recovery import evaluate as evaluation
    from beamstar.recovery.recoverer import Recoverer

    check_whole("sentences", sentences, 1, MAX_WORDS)
    documents = list(
        evaluation.documents_of(read_texts(text, file_options), sentences, name_of(text))
    )
    if not documents:
        raise BeamstarError(f"{name_of(text)}: there is no text to evaluate")
    recoverer = Recoverer(
        settings.lm,
        evaluation.options_for(settings.read_options(file_options), sentences),
        settings.jobs,
    )
    if recoverer.examples is not None:
        count = len(documents)
        documents = evaluation.without_examples(documents, recoverer.examples.texts)
        if not documents:
            raise BeamstarError(f"{name_of(text)}: every text is one of the examples")
        if left_out := count - len(documents):
            output.note(f"note: left out {left_out:,} of the texts, which are among the examples")
    with output.progress("Recovering", len(documents)) as advance:
        trials = evaluation.run_trials(documents, recoverer, true_length=true_length)
        found = evaluation.evaluate(trials, recoverer, advance)
    if as_json:
        output.print_json(asdict(found))
        return
    output.print_line(
        f"documents  {found.documents:,}\n"
        f"BLEU       {found.bleu:.1f}\n"
        f"pairs      {found.pairs:.1%} of the adjacent pairs are right\n"
        f"exact      {found.exact:.1%}\n"
        f"proved     {found.proved:.1%}\n"
        f"outscored  {found.outscored:.1%} score below their originals\n"
        f"seconds    {found.seconds:.2f}"
    )
    output.note("These figures are a floor: a failed recovery does not show that an index is safe.")
