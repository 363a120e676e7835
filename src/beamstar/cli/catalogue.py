"""`beamstar catalogue`"""

from typing import Annotated

import typer

from beamstar.cli import decoding_options as shared
from beamstar.cli import output
from beamstar.cli.file_flags import with_file_flags
from beamstar.cli.flags import with_flags
from beamstar.errors import BeamstarError
from beamstar.io.formats import FileOptions
from beamstar.io.lists import read_list
from beamstar.io.writing import check_output

_MODEL_FLAGS = ("revision", "subfolder", "chat", "no_chat", "source_language", "target_language")


def register(app: typer.Typer) -> None:
    app.command()(catalogue)


@with_file_flags
@with_flags({"The model": {name: shared.MODEL[name] for name in _MODEL_FLAGS}})
def catalogue(
    file_options: FileOptions,
    flags: shared.Given,
    entries: Annotated[
        str,
        typer.Argument(metavar="FILE", help="The allowed outputs, one a line.", show_default=False),
    ],
    model: shared.Model,
    target: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A name that ends in .catalogue.",
            show_default=False,
        ),
    ],
    example: Annotated[
        str,
        typer.Option(
            metavar="TEXT",
            help="An input like yours, if they end in a space, a line break or a quotation mark.",
            show_default=False,
        ),
    ] = "a",
) -> None:
    """Spell a long list of allowed outputs in a model's tokens, and save it for `--allowed`."""
    from beamstar.steering.catalogue import Catalogue

    if not shared.is_catalogue(target):
        raise BeamstarError(f"{target}: a catalogue's name must end in .catalogue")
    check_output(target, [entries, model])
    texts = read_list(entries, file_options)
    made = Catalogue(shared.load_scorer(model, flags, file_options), texts, example=example)
    made.save(target)
    output.note(f"wrote {len(made):,} entries to {target}")
