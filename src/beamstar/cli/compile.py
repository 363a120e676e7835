"""`beamstar compile`"""

from typing import Annotated

import typer

from beamstar.cli import output


def register(app: typer.Typer) -> None:
    app.command()(compile)


def compile(
    jobs: Annotated[int | None, typer.Option(help="Cores to use.", show_default="all")] = None,
) -> None:
    """Compile every kernel and prepare the default model, so that no later run waits for them."""
    from beamstar.compiling import compile_kernels
    from beamstar.ngram.default import default_model

    count = compile_kernels(jobs, output.progress)
    default_model()
    output.note(f"{count} kernels and the default model are in the cache")
