"""`beamstar fit-length`"""

from typing import Annotated

import typer

from beamstar.cli import output
from beamstar.cli.recovery_options import ModelFlag
from beamstar.io.inputs.texts import read_texts
from beamstar.io.writing import check_writable


def register(app: typer.Typer) -> None:
    """Add the command."""
    app.command()(fit_length)


def fit_length(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="A document on each line, or -.")],
    target: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="Where to write.")],
    lm: ModelFlag = None,
    stop_words: Annotated[str, typer.Option(help="The stop list, as for recover.")] = "english",
) -> None:
    """Fit the estimators of a document's length to your own text, for recover's --estimator."""
    check_writable(target)
    from beamstar.ngram.loading import load_ngram
    from beamstar.recovery.bag.length import LengthEstimator

    LengthEstimator.fit(read_texts(text), load_ngram(lm), [stop_words]).save(target)
    output.note(f"wrote {target}")
