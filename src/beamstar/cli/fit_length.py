"""`beamstar fit-length`"""

from typing import Annotated

import typer

from beamstar.cli import output
from beamstar.cli.file_flags import with_file_flags
from beamstar.cli.recovery_options import ModelFlag
from beamstar.io.formats import FileOptions
from beamstar.io.texts import read_texts
from beamstar.io.writing import check_output


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(fit_length)


@with_file_flags
def fit_length(
    file_options: FileOptions,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A document on each line, or -.")],
    target: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="Where to write.")],
    lm: ModelFlag = None,
    stop_words: Annotated[str, typer.Option(help="The stop list, as for recover.")] = "english",
) -> None:
    """Fit the estimators of a document's length to your own text, for recover's --estimator."""
    check_output(target, [text, lm, stop_words, *stop_words.split("+")])
    from beamstar.ngram.loading import load_ngram
    from beamstar.recovery.bag.length import LengthEstimator
    from beamstar.recovery.bag.stop_words import load_stop_words

    stop_list = load_stop_words(stop_words, file_options)
    LengthEstimator.fit(read_texts(text, file_options), load_ngram(lm), [stop_list]).save(target)
    output.note(f"wrote {target}")
