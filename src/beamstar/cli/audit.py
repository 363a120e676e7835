"""`beamstar audit`"""

from dataclasses import asdict
from typing import Annotated

import typer
from typer.models import OptionInfo

from beamstar.auditing.measures.limits import MEASURES, MeasureLimit
from beamstar.auditing.options import AuditOptions
from beamstar.auditing.readers import FORMATS
from beamstar.cli import output
from beamstar.cli.file_flags import with_file_flags
from beamstar.cli.recovery_options import RecoveryFlags, with_recovery_options
from beamstar.io.formats import FileOptions

LIMIT_EXCEEDED = 3
"""The exit status under `--fail-if`."""


def register(app: typer.Typer) -> None:
    app.command()(audit)


def _about_file(text: str, *names: str, metavar: str | None = None) -> OptionInfo:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="The index's file")


@with_file_flags
@with_recovery_options
def audit(
    file_options: FileOptions,
    settings: RecoveryFlags,
    index: Annotated[
        str,
        typer.Argument(
            metavar="INDEX",
            help="A matrix, a table, JSON, SQLite, a PostgreSQL dump or a bm25s folder.",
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
        str | None,
        typer.Option(metavar="FILE", help="The texts to measure against: lines, JSON or a table."),
    ] = None,
    originals_encoding: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The originals' encoding, if it differs."),
    ] = None,
    watch: Annotated[
        str | None, typer.Option(metavar="FILE", help="Words or phrases to look for, one a line.")
    ] = None,
    allow: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Names and other details that are known to be harmless."),
    ] = None,
    figures_only: Annotated[
        bool,
        typer.Option("--figures-only", help="Write a report and summary with no document's words."),
    ] = False,
    fail_if: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LIMIT",
            help=f"End with status {LIMIT_EXCEEDED} if it is exceeded or cannot be judged, "
            f"such as 'exposed>0' or 'exact>5%'. Repeat it for more. The measures: "
            f"{', '.join(MEASURES)}.",
        ),
    ] = None,
    neural_budget: Annotated[
        int,
        typer.Option(
            metavar="WORDS", help="--neural gets the most exposed documents, up to this many words."
        ),
    ] = AuditOptions.neural_budget,
    sample: Annotated[
        int | None,
        typer.Option(metavar="N", help="Recover N documents, picked at random. All are searched."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Which documents a sample picks.")] = AuditOptions.seed,
    defence_sample: Annotated[
        int, typer.Option(metavar="N", help="The most originals to try defences on; 0 for none.")
    ] = AuditOptions.defence_sample,
    recipient_sample: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="The most originals on which to measure recipients who know others; 0 for none.",
        ),
    ] = AuditOptions.recipient_sample,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")
    ] = None,
    format: Annotated[
        str | None,
        _about_file(
            f"Its format, if it is detected wrongly: {', '.join(FORMATS)}.", metavar="NAME"
        ),
    ] = None,
    idf: Annotated[
        str | None,
        _about_file("Each word's idf, where the index does not give it.", metavar="FILE"),
    ] = None,
    first_id: Annotated[
        int | None, _about_file("The id of the first word in svmlight or LDA-C.", metavar="0|1")
    ] = None,
    id_column: Annotated[
        str | None, _about_file("The column that names the documents, or none.", metavar="NAME")
    ] = None,
    term_column: Annotated[
        str | None, _about_file("The column or field of words.", metavar="NAME")
    ] = None,
    count_column: Annotated[
        str | None, _about_file("In a long table, the column of counts, or none.", metavar="NAME")
    ] = None,
    ignore_columns: Annotated[
        list[str] | None,
        _about_file(
            "A column that is not a word. Repeat it for more.", "--ignore-column", metavar="NAME"
        ),
    ] = None,
    transpose: Annotated[
        bool | None, _about_file("Whether its documents are columns.", "--transpose/--no-transpose")
    ] = None,
    table: Annotated[
        str | None, _about_file("The database's table, or the workbook's sheet.", metavar="NAME")
    ] = None,
    stemmer: Annotated[
        str | None,
        _about_file(
            "The Snowball stemmer of its words, or none (default: inferred).", metavar="NAME"
        ),
    ] = None,
    dictionary: Annotated[
        str | None, _about_file("More words to try for hashes and stems.", metavar="FILE")
    ] = None,
) -> None:
    """Show how much text a bag-of-words index gives away. Its kind is inferred, unless given.

    A failed recovery does not show that an index is safe.
    """
    for limit in fail_if or ():
        MeasureLimit.parse(limit).check_available(originals is not None, watch is not None)
    from beamstar.auditing.api import audit as run

    given = {name: getattr(settings.options, name) for name in settings.given - {"lm", "jobs"}}
    found = run(
        index,
        vocabulary,
        originals,
        output=folder,
        lm=settings.lm,
        jobs=settings.jobs,
        originals_encoding=originals_encoding,
        watch=watch,
        allow=allow,
        figures_only=figures_only,
        recipient_sample=recipient_sample,
        neural_budget=neural_budget,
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
        term_column=term_column,
        count_column=count_column,
        transpose=transpose,
        table=table,
        stemmer=stemmer,
        dictionary=dictionary,
        **asdict(file_options),
        **given,
    )
    for skip in found.summary["first_skipped"][:5]:
        output.note(f"note: skipped document {skip['id']}: {skip['reason']}")
    if leak := found.summary["order_leak"]:
        output.note(f"note: {leak['cause']} {leak['fix']}")
    holds = "only figures" if figures_only else "recovered text"
    output.print_line(f"{found}\nThe report, which holds {holds}: {found.report}")
    if failures := found.failures(*fail_if or ()):
        for failure in failures:
            output.note(f"limit failed: {failure}")
        raise typer.Exit(LIMIT_EXCEEDED)
