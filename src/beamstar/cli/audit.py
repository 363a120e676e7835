"""`beamstar audit`"""

from typing import Annotated

import typer
from typer.models import OptionInfo

from beamstar.auditing.options import AuditOptions
from beamstar.auditing.readers import FORMATS
from beamstar.cli import output
from beamstar.cli.recovery_options import RecoveryFlags, with_recovery_options


def register(app: typer.Typer) -> None:
    app.command()(audit)


def _about_file(text: str, *names: str, metavar: str | None = None) -> OptionInfo:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="The index's file")


@with_recovery_options
def audit(
    settings: RecoveryFlags,
    index: Annotated[
        str,
        typer.Argument(
            metavar="INDEX",
            help="In npz, Matrix Market, UCI, LDA-C, svmlight, CSV, JSON or HathiTrust form.",
            show_default=False,
        ),
    ],
    folder: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="FOLDER", help="For the report. A run in it resumes."
        ),
    ],
    vocabulary: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The words by id: lines, JSON or gensim's text."),
    ] = None,
    originals: Annotated[
        str | None, typer.Option(metavar="FILE", help="The texts, one a line, to measure against.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="Audit N documents, picked at random.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Which documents a sample picks.")] = AuditOptions.seed,
    defence_sample: Annotated[
        int, typer.Option(metavar="N", help="The most originals to try defences on; 0 for none.")
    ] = AuditOptions.defence_sample,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    format: Annotated[
        str | None,
        _about_file(f"Its format, if it is told wrongly: {', '.join(FORMATS)}.", metavar="NAME"),
    ] = None,
    idf: Annotated[
        str | None, _about_file("Each word's idf, to turn TF-IDF into counts.", metavar="FILE")
    ] = None,
    first_id: Annotated[
        int | None, _about_file("The id of the first word in svmlight or LDA-C.", metavar="0|1")
    ] = None,
    id_column: Annotated[
        str | None, _about_file("The column that names the documents, or none.", metavar="NAME")
    ] = None,
    ignore_columns: Annotated[
        list[str] | None,
        _about_file(
            "A column that is no word. Repeat it for more.", "--ignore-column", metavar="NAME"
        ),
    ] = None,
    transpose: Annotated[bool, _about_file("Its documents are columns.", "--transpose")] = False,
) -> None:
    """Show how much text a bag-of-words index gives away. Its kind is inferred, unless given.

    A failed recovery does not show that an index is safe.
    """
    from beamstar.auditing.api import audit as run

    given = {name: getattr(settings.options, name) for name in settings.given - {"lm", "jobs"}}
    found = run(
        index,
        vocabulary,
        originals,
        output=folder,
        lm=settings.lm,
        jobs=settings.jobs,
        sample=sample,
        seed=seed,
        defence_sample=defence_sample,
        cluster=cluster,
        progress=output.progress,
        format=format,
        idf=idf,
        first_id=first_id,
        id_column=id_column,
        ignore_columns=ignore_columns,
        transpose=transpose,
        **given,
    )
    for skip in found.summary["first_skipped"][:5]:
        output.note(f"note: skipped document {skip['id']}: {skip['reason']}")
    if leak := found.summary["order_leak"]:
        output.note(f"note: {leak['cause']} {leak['fix']}")
    output.print_line(f"{found}\nThe report, which holds recovered text: {found.report}")
