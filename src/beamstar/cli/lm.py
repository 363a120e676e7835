"""`beamstar lm`: train, score with, convert and describe n-gram models."""

import os
import re
import sys
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import typer

from beamstar._support.parallel import batches_as_they_come
from beamstar.cli import output
from beamstar.cli.file_flags import with_file_flags
from beamstar.errors import BeamstarError
from beamstar.io.files import open_bytes
from beamstar.io.formats import FileOptions
from beamstar.io.lists import read_list
from beamstar.io.texts import read_text_blocks, read_texts
from beamstar.io.writing import check_output, write_atomically
from beamstar.ngram.limits import MAX_DEFAULT_JOBS
from beamstar.ngram.text import TOKENIZERS, TokenizerName, fold, normalize, split_whitespace
from beamstar.ngram.train.options import DEFAULT_FACTOR, Smoothing, TrainingOptions

if TYPE_CHECKING:
    from beamstar.ngram.model import NgramModel
    from beamstar.ngram.query.scores import ScoredBatch

_MODEL = "A model's file (beamstar's, ARPA or Sphinx), a folder of Web 1T counts, or `default`."
_TARGET = "ARPA if the name ends in .arpa, else beamstar's format; .gz, .bz2 or .xz compresses it."
_FACTOR = "What stupid backoff multiplies a score by at each step back."
_FACTS = (
    "order",
    "smoothing",
    "factor",
    "tokenizer",
    "casing",
    "knows_punctuation",
    "total_count",
    "ngram_counts",
)

Model = Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL, show_default=False)]
Factor = Annotated[float | None, typer.Option(help=_FACTOR, show_default=str(DEFAULT_FACTOR))]


def register(app: typer.Typer) -> None:
    group = typer.Typer(no_args_is_help=True, help="Train, use and convert n-gram models.")
    for command in (train, score, convert, info):
        group.command()(command)
    app.add_typer(group, name="lm")


@with_file_flags
def train(
    file_options: FileOptions,
    corpora: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[CORPUS]...",
            help="Text files, plain or compressed; - is standard input.",
            show_default="standard input",
        ),
    ] = None,
    *,
    target: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help=_TARGET)],
    base: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="Mix the text's model with this one, such as `default`. The text is then read as "
            "that model reads it, and smoothed by Kneser-Ney.",
        ),
    ] = None,
    order: Annotated[
        int, typer.Option(help="The length of the longest n-grams.")
    ] = TrainingOptions.order,
    smoothing: Annotated[
        Smoothing, typer.Option(help="Kneser-Ney is the better.")
    ] = TrainingOptions.smoothing,
    tokenizer: Annotated[
        TokenizerName,
        typer.Option(
            help="`words` splits raw prose into sentences, words and marks; `whitespace` takes "
            "prepared text, a sentence a line.",
        ),
    ] = TrainingOptions.tokenizer,
    lowercase: Annotated[bool, typer.Option("--lowercase", help="Fold the text's case.")] = False,
    abbreviations: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Words whose full stop ends no sentence, beside the common ones of nine "
            "languages; one or more a line.",
        ),
    ] = None,
    factor: Factor = None,
    prune: Annotated[
        str,
        typer.Option(
            metavar="COUNTS",
            help="Leave out n-grams seen at most so often: a count for each order from 1, such "
            "as 0,0,1. The last goes on for the higher orders.",
        ),
    ] = "0",
    max_vocabulary: Annotated[
        int | None, typer.Option(metavar="N", help="Keep the N commonest words; others are <unk>.")
    ] = None,
    memory: Annotated[
        str, typer.Option(metavar="SIZE", help="The cap; beyond it, sorted runs go beside FILE.")
    ] = str(TrainingOptions.memory),
    jobs: Annotated[
        int | None,
        typer.Option(help="Threads.", show_default=f"all cores, up to {MAX_DEFAULT_JOBS}"),
    ] = None,
) -> None:
    """Train a model on your own text."""
    if not corpora and sys.stdin.isatty():
        raise BeamstarError("name the text to train on, or pipe it in")
    if not re.fullmatch(r"\d{1,18}([, ]+\d{1,18})*", prune.strip()):
        raise BeamstarError(f"--prune takes counts such as 0,0,1, not {prune!r}")
    for corpus in corpora or ():
        _check_corpus(corpus)
    check_output(target, [*(corpora or ["-"]), abbreviations, base])
    options = TrainingOptions(
        order=order,
        smoothing=smoothing,
        tokenizer=tokenizer,
        lowercase=lowercase,
        abbreviations=read_list(abbreviations, file_options) if abbreviations else (),
        factor=factor,
        prune=[int(count) for count in re.findall(r"\d+", prune)],
        max_vocabulary=max_vocabulary,
        memory=memory,
        jobs=jobs,
    )
    from beamstar.ngram.model import NgramModel
    from beamstar.ngram.train import training

    blocks = chain.from_iterable(read_text_blocks(each, file_options) for each in corpora or ["-"])
    if base is None:
        contents = training.train(blocks, options, target, output.progress)
    else:
        from beamstar.ngram.train.on_base import train_on_base

        contents = train_on_base(blocks, _open(base).contents, options, target, output.progress)
    _note_written(NgramModel(contents), target)


def _check_corpus(corpus: str) -> None:
    """Find a mistyped name before the long work starts. A pipe can be opened only once."""
    if corpus != "-" and (not os.path.exists(corpus) or os.path.isdir(corpus)):
        with open_bytes(corpus):
            pass


def _note_written(model: "NgramModel", target: str) -> None:
    output.note(
        f"wrote {target}: order {model.order}, {len(model.vocabulary):,} words, "
        f"{sum(model.ngram_counts):,} n-grams"
    )


def _open(name: str, verify: bool | None = None) -> "NgramModel":
    from beamstar.ngram.default import default_model
    from beamstar.ngram.model import NgramModel

    if name == "default":
        return default_model()
    return NgramModel.load(name, verify=verify, progress=output.progress)


@with_file_flags
def score(
    file_options: FileOptions,
    name: Model,
    source: Annotated[
        str,
        typer.Option(
            "--input",
            "-i",
            metavar="FILE",
            help="A sentence a line.",
            show_default="standard input",
        ),
    ] = "-",
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each line's score and counts as JSON.")
    ] = False,
) -> None:
    """Print each line's natural-log probability, and the perplexity on standard error."""
    from beamstar.ngram.query.batches import BATCH
    from beamstar.ngram.query.scores import PerplexityTotals

    model, totals = _open(name), PerplexityTotals()
    for lines in batches_as_they_come(read_texts(source, file_options), BATCH):
        for scores in model.scan(lines):
            totals.add(scores)
            output.print_line("\n".join(_describe(lines, scores, as_json)))
    if totals.tokens:
        output.note(
            f"perplexity {totals.perplexity():.2f} over {totals.tokens:,} tokens; "
            f"{totals.perplexity(with_unknown=False):.2f} without the {totals.unknown:,} unknown"
        )


def _describe(lines: list[str], scores: "ScoredBatch", as_json: bool) -> Iterator[str]:
    from beamstar.ngram.query.scores import perplexity

    columns = (column.tolist() for column in (scores.totals(), scores.unknown(), scores.tokens()))
    for line, log_prob, unknown, tokens in zip(lines, *columns, strict=True):
        if as_json:
            yield (
                f'{{"log_prob": {log_prob}, "unknown": {unknown}, "tokens": {tokens}, '
                f'"perplexity": {perplexity(log_prob, tokens)}}}'
            )
        else:
            yield f"{log_prob:.6f}" if line.strip() else ""


@with_file_flags
def convert(
    file_options: FileOptions,
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_MODEL, show_default=False)],
    target: Annotated[str, typer.Argument(metavar="TARGET", help=_TARGET, show_default=False)],
    format: Annotated[
        str | None,
        typer.Option(metavar="beamstar|arpa", help="TARGET's format, whatever its name."),
    ] = None,
    keep_words: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Keep only the n-grams that are made of FILE's words."),
    ] = None,
    tokenizer: Annotated[
        TokenizerName | None,
        typer.Option(help="How the new model splits text to score."),
    ] = None,
    factor: Factor = None,
) -> None:
    """Write a model in another format, or cut it down to some words."""
    from beamstar.ngram.formats import dispatch
    from beamstar.ngram.model import NgramModel

    format, is_counts = dispatch.choose_format(target, format), os.path.isdir(source)
    if factor is not None and not is_counts:
        raise BeamstarError("--factor is for a folder of counts; a model has its scores already")
    if tokenizer is not None and format == "arpa":
        raise BeamstarError("an ARPA file cannot record a --tokenizer")
    check_output(target, [source, keep_words])
    split = TOKENIZERS[tokenizer or "whitespace"]
    text = None if keep_words is None else "\n".join(read_list(keep_words, file_options))
    if text is not None and not text.strip():
        raise BeamstarError(f"{keep_words}: it has no words to keep")
    with write_atomically(target) as stream:
        if is_counts:
            words = None if text is None else _spellings(split(text), tokenizer == "words")
            factor = DEFAULT_FACTOR if factor is None else factor
            model = NgramModel.from_web1t(source, words, factor=factor, progress=output.progress)
        else:
            model = _open(source, verify=True)
        if tokenizer is not None:
            model = model.with_tokenizer(tokenizer)
        if text is not None:
            model = model.restrict(split_whitespace(text))
        dispatch.write_model(stream, target, format, model.contents, output.progress)
        model.check_unchanged()
    _note_written(model, target)


def _spellings(words: list[str], folds: bool) -> set[str]:
    """Every spelling under which a model might look these words up."""
    forms = (str, normalize, fold, lambda word: fold(word).removesuffix("."), str.upper)
    return {form(word) for word in set(words) for form in forms[: None if folds else 1]}


def info(
    name: Model,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Check a model and describe it."""
    model = _open(name, verify=True)
    unknown_log_prob = float(model.word_tables.trie.log_prob[0])
    if as_json:
        facts = {name: getattr(model, name) for name in _FACTS}
        output.print_json(facts | {"unknown_log_prob": unknown_log_prob})
        return
    shown = {
        "order": model.order,
        "smoothing": model.smoothing + (f", factor {model.factor}" if model.factor else ""),
        "tokenizer": model.tokenizer,
        "casing": model.casing,
        "punctuation": "yes" if model.knows_punctuation else "no",
        "trained on": f"{model.total_count:,} tokens" if model.total_count else "not recorded",
        "unknown word": f"{unknown_log_prob:.4f}",
        **{f"{n}-grams": f"{count:,}" for n, count in enumerate(model.ngram_counts, 1)},
    }
    for label, value in shown.items():
        output.print_line(f"{label:<14}{value}")
