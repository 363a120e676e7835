"""`beamstar transcribe`: speech to text or subtitles."""

import json
import os
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

import typer

from beamstar.cli import output
from beamstar.cli.boosts import read_boosts
from beamstar.cli.file_flags import with_file_flags
from beamstar.errors import BeamstarError
from beamstar.io.files import name_of
from beamstar.io.formats import FileOptions
from beamstar.io.references import read_references
from beamstar.io.writing import check_output, write_atomically
from beamstar.speech.options import CTC_DEFAULTS, DEFAULT_MODEL, WHISPER_DEFAULTS, TranscribeOptions

if TYPE_CHECKING:
    from beamstar.speech.transcribe import Transcriber
    from beamstar.speech.transcript import Transcript

TranscriptFormat: TypeAlias = Literal["text", "srt", "vtt", "json"]
_SUFFIXES: dict[TranscriptFormat, str] = {
    "text": ".txt",
    "srt": ".srt",
    "vtt": ".vtt",
    "json": ".json",
}
_BEAM_WIDTHS, _BOOST_WEIGHTS, _LM_WEIGHTS = (
    f"{whisper:g} for Whisper, {ctc:g} for CTC"
    for whisper, ctc in zip(WHISPER_DEFAULTS, CTC_DEFAULTS, strict=True)
)


def register(app: typer.Typer) -> None:
    app.command()(transcribe)


@with_file_flags
def transcribe(
    file_options: FileOptions,
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="AUDIO...",
            help="Audio or video files; - is standard input.",
            show_default=False,
        ),
    ],
    model: Annotated[
        str,
        typer.Option(
            "--model", metavar="MODEL", help="A Whisper or CTC model: a folder, or hf:NAME."
        ),
    ] = DEFAULT_MODEL,
    boost: Annotated[
        list[str] | None,
        typer.Option(metavar="PHRASE", help="A name or term to spell right. Repeatable."),
    ] = None,
    boost_file: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A list of such phrases; a line may end in `, WEIGHT`."),
    ] = None,
    boost_weight: Annotated[
        float | None,
        typer.Option(
            metavar="WEIGHT", help="How strongly they are favoured.", show_default=_BOOST_WEIGHTS
        ),
    ] = None,
    lm: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="An n-gram model of text like the speech, or `default`."
        ),
    ] = None,
    lm_weight: Annotated[
        float | None,
        typer.Option(metavar="WEIGHT", help="The weight of that model.", show_default=_LM_WEIGHTS),
    ] = None,
    language: Annotated[
        str | None,
        typer.Option(metavar="CODE", help="For Whisper, such as en.", show_default="detected"),
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="For Whisper, text that sets the subject and the style."),
    ] = None,
    beam_width: Annotated[
        int | None, typer.Option(help="Hypotheses kept at each step.", show_default=_BEAM_WIDTHS)
    ] = None,
    int8: Annotated[
        bool, typer.Option("--int8", help="Run Whisper with 8-bit weights, which is faster.")
    ] = False,
    threads: Annotated[
        int | None, typer.Option(help="Whisper's threads.", show_default="all cores")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="A torch device, such as cuda.")
    ] = None,
    format: Annotated[
        TranscriptFormat | None,
        typer.Option(help="Text is a line for each file.", show_default="text"),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each file's text, language and segments as JSON.")
    ] = False,
    folder: Annotated[
        str | None,
        typer.Option(
            "--output-dir", "-o", metavar="DIR", help="Write a file there for each, named after it."
        ),
    ] = None,
    references: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="What was said, in order or by file name: show the word error rate.",
        ),
    ] = None,
) -> None:
    """Turn speech into text or subtitles, with your own names and terms spelled right."""
    if as_json and format not in (None, "json"):
        raise BeamstarError(f"--json and --format {format} are two formats: choose one")
    format = "json" if as_json else format or "text"
    targets = _targets(files, format, folder)
    _prepare(targets, [*files, references, boost_file, lm])
    truths = None if references is None else _read_references(references, files, file_options)
    options = TranscribeOptions(
        beam_width=beam_width,
        boost=read_boosts(boost or [], boost_file, file_options),
        boost_weight=boost_weight,
        lm_weight=lm_weight,
        language=language,
        prompt=prompt,
    )
    from beamstar.models import load_model
    from beamstar.speech.audio import seconds_of
    from beamstar.speech.transcribe import Transcriber

    if len(files) == 1:
        seconds_of(files[0])  # A mistyped name is found before the model is downloaded.
    transcriber = Transcriber(
        load_model(model, int8=int8, threads=threads, device=device), lm, options
    )
    texts: list[str | None] = []
    for number, (file, target) in enumerate(zip(files, targets, strict=True), 1):
        label = name_of(file) + (f" ({number} of {len(files)})" if len(files) > 1 else "")
        transcript, error = _attempt(transcriber, file, label)
        _write(file, transcript, error, format, target, is_one_of_many=len(files) > 1)
        texts.append(None if error or transcript is None else transcript.text)
    if truths is not None:
        _note_error_rate(truths, texts)
    if None in texts:
        if len(files) > 1:
            output.note(f"error: {texts.count(None)} of the {len(files)} files failed")
        raise typer.Exit(2)


def _targets(files: list[str], format: TranscriptFormat, folder: str | None) -> list[Path | None]:
    """Where each transcript goes; None is standard output."""
    if folder is None:
        if len(files) > 1 and format in ("srt", "vtt"):
            raise BeamstarError(
                "subtitles for several files go into a folder: add --output-dir DIR"
            )
        return [None] * len(files)
    if os.path.isfile(folder) or (folder.endswith(_SUFFIXES[format]) and not os.path.isdir(folder)):
        raise BeamstarError(f"--output-dir takes a folder; to name the file, use > {folder}")
    targets = [
        Path(folder, ("stdin" if f == "-" else Path(f).stem) + _SUFFIXES[format]) for f in files
    ]
    target, count = Counter(targets).most_common(1)[0]
    if count > 1:
        raise BeamstarError(f"{count} of the files would be written to {target}; rename them")
    return list(targets)


def _prepare(targets: list[Path | None], inputs: list[str | None]) -> None:
    """Make sure that each file can be written, and that none of `inputs` would be lost."""
    for target in filter(None, targets):
        target.parent.mkdir(parents=True, exist_ok=True)
        check_output(target, inputs)


def _read_references(path: str, files: list[str], options: FileOptions) -> list[str]:
    from beamstar.speech.error_rate import word_error_rate

    texts = read_references(path, files, options)
    word_error_rate(texts, texts)  # Any fault shows before the work.
    return texts


def _attempt(
    transcriber: "Transcriber", file: str, label: str
) -> tuple["Transcript | None", str | None]:
    """As much of a file as can be read, and what is wrong with it."""
    try:
        return transcriber(file, lambda _, total: output.progress(label, total)), None
    except BeamstarError as error:
        output.note(f"error: {error}")
        return getattr(error, "transcript", None), str(error)


def _write(
    file: str,
    transcript: "Transcript | None",
    error: str | None,
    format: TranscriptFormat,
    target: Path | None,
    is_one_of_many: bool,
) -> None:
    record = {"file": file, **(transcript.to_dict() if transcript else {})}
    record |= {"error": error} if error else {}
    if target is None and format == "json":
        output.print_json(record)
    elif target is None and format == "text":  # A file that failed keeps its line.
        name = f"{file}: " if is_one_of_many and sys.stdout.isatty() else ""
        output.print_line(name + " ".join(transcript.text.split() if transcript else ()))
    elif transcript is not None:
        text = {
            "text": lambda: f"{transcript.text}\n",
            "json": lambda: f"{json.dumps(record, ensure_ascii=False)}\n",
            "srt": transcript.to_srt,
            "vtt": transcript.to_vtt,
        }[format]()
        if target is not None:
            with write_atomically(target) as stream:
                stream.write(text.encode(errors="backslashreplace"))
        elif text:
            output.print_line(text)


def _note_error_rate(references: list[str], texts: list[str | None]) -> None:
    from beamstar.speech.error_rate import word_error_rate, words_of

    pairs = [pair for pair in zip(references, texts, strict=True) if pair[1] is not None]
    if count := sum(len(words_of(reference)) for reference, _ in pairs):
        rate = word_error_rate([pair[0] for pair in pairs], [pair[1] or "" for pair in pairs])
        left_out = ", without the files that failed" if len(pairs) < len(texts) else ""
        output.note(f"word error rate (WER) {rate:.2f}% over {count:,} words{left_out}")
