"""`beamstar transcribe`: speech to text or subtitles."""

import os
import sys
from collections import Counter
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple, cast

import typer

from beamstar._support.progress import no_progress
from beamstar.cli import output
from beamstar.cli.boosts import read_boosts
from beamstar.cli.file_flags import with_file_flags
from beamstar.cli.transcripts import (
    SUFFIXES,
    DeviceFlag,
    Int8Flag,
    LanguageFlag,
    MaxLineFlag,
    ModelFlag,
    ThreadsFlag,
    TrackFlag,
    TranscriptFormat,
    TranscriptOutput,
    partial_of,
)
from beamstar.errors import BeamstarError
from beamstar.io.files import name_of
from beamstar.io.formats import FileOptions
from beamstar.io.references import read_references
from beamstar.io.writing import check_output
from beamstar.neural.settings import Settings, WhisperTask
from beamstar.speech.options import (
    CTC_DEFAULTS,
    TRANSDUCER_DEFAULTS,
    WHISPER_DEFAULTS,
    TranscribeOptions,
)

if TYPE_CHECKING:
    from beamstar.speech.recognizer import Recognizer

_Format = StrEnum("_Format", list(SUFFIXES))  # type: ignore[misc]  # Typer has no list of literals.
_RECORDINGS = """
    3gp aac ac3 aif aiff amr ape au avi caf flac flv m2ts m4a m4b m4v mka mkv mov mp2 mp3 mp4 mpeg
    mpg mts oga ogg ogv opus sph ts w64 wav webm wma wmv wv
"""
"""The suffixes that are taken from a folder."""
_BEAM_WIDTHS, _BOOST_WEIGHTS, _LM_WEIGHTS = (
    f"{transducer:g} for a transducer, {whisper:g} for Whisper, {ctc:g} for CTC"
    for transducer, whisper, ctc in zip(
        TRANSDUCER_DEFAULTS, WHISPER_DEFAULTS, CTC_DEFAULTS, strict=True
    )
)


class _Job(NamedTuple):
    """A recording, and where each of its formats goes. None is standard output."""

    file: str
    targets: dict[TranscriptFormat, Path | None]


def register(app: typer.Typer) -> None:
    app.command()(transcribe)


@with_file_flags
def transcribe(
    file_options: FileOptions,
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="AUDIO...",
            help="Audio or video files, or folders of them; - is standard input.",
            show_default=False,
        ),
    ],
    model: ModelFlag = None,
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
        typer.Option(
            metavar="WEIGHT",
            help="The weight of that model. CTC over subwords takes Whisper's default.",
            show_default=_LM_WEIGHTS,
        ),
    ] = None,
    language: LanguageFlag = None,
    task: Annotated[
        WhisperTask | None,
        typer.Option(help="`translate` writes English.", show_default="transcribe"),
    ] = None,
    track: TrackFlag = None,
    prompt: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Text that sets the subject and the style, for Whisper."),
    ] = None,
    beam_width: Annotated[
        int | None, typer.Option(help="Hypotheses kept at each step.", show_default=_BEAM_WIDTHS)
    ] = None,
    int8: Int8Flag = False,
    threads: ThreadsFlag = None,
    device: DeviceFlag = None,
    formats: Annotated[
        list[_Format] | None,
        typer.Option(
            "--format",
            help="Text is a line for each file, and jsonl one for each segment. Repeatable.",
            show_default="text",
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each file's text, segments and words as JSON.")
    ] = False,
    max_line: MaxLineFlag = None,
    folder: Annotated[
        str | None,
        typer.Option(
            "--output-dir", "-o", metavar="DIR", help="Write a file there for each, named after it."
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files there. Otherwise they are skipped.")
    ] = False,
    references: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="What was said, in order or by file name: show the word error rate.",
        ),
    ] = None,
) -> None:
    """Turn speech into text or subtitles, with your own names and terms spelled right."""
    wanted = [cast(TranscriptFormat, each.value) for each in formats or ()]
    jobs = _jobs(files, list(dict.fromkeys([*wanted, *["json"] * as_json])) or ["text"], folder)  # type: ignore[list-item]
    names = [job.file for job in jobs]
    jobs = _unfinished(jobs, [*names, references, boost_file, lm], overwrite)
    truths = None if references is None else _read_references(references, names, file_options)
    options = TranscribeOptions(
        beam_width=beam_width,
        boost=read_boosts(boost or [], boost_file, file_options),
        boost_weight=boost_weight,
        lm_weight=lm_weight,
        language=language,
        prompt=prompt,
        task=task,
        track=track,
    )
    if not jobs:
        return
    from beamstar.speech.audio import seconds_of
    from beamstar.speech.choice import recognizer_for

    if len(jobs) == 1:
        seconds_of(jobs[0].file)  # A mistyped name is found before the model is downloaded.
    settings = Settings(int8=int8, threads=threads, device=device)
    recognizer, texts = recognizer_for(model, lm, options, settings), list[str | None]()
    for number, job in enumerate(jobs, 1):
        count = f" ({number} of {len(jobs)})" if len(jobs) > 1 else ""
        texts.append(_run(job, recognizer, options, max_line, name_of(job.file) + count))
    if truths is not None:
        by_name = dict(zip(names, truths, strict=True))
        _note_error_rate(
            truths if len(jobs) == len(names) else [by_name[j.file] for j in jobs], texts
        )
    if None in texts:
        if len(jobs) > 1:
            output.note(f"error: {texts.count(None)} of the {len(jobs)} files failed")
        raise typer.Exit(2)


def _recordings(path: str) -> list[tuple[str, Path]]:
    """Each recording at a path, and the name after which its outputs are called."""
    if path == "-" or not os.path.isdir(path):
        return [(path, Path("stdin" if path == "-" else Path(path).name))]
    names = [file.relative_to(path) for file in sorted(Path(path).rglob("*")) if file.is_file()]
    names = [name for name in names if not any(part.startswith(".") for part in name.parts)]
    found = [name for name in names if name.suffix[1:].lower() in _RECORDINGS.split()]
    if not found:
        raise BeamstarError(f"{path}: the folder holds no audio or video file")
    if others := sorted({n.suffix or n.name for n in {*names} - {*found}} - {*SUFFIXES.values()}):
        output.note(f"note: {path}: not taken for recordings: {', '.join(others):.200}")
    return [(os.path.join(path, name), name) for name in found]


def _jobs(paths: list[str], formats: list[TranscriptFormat], folder: str | None) -> list[_Job]:
    recordings = [each for path in paths for each in _recordings(path)]
    if folder is None:
        if len(formats) > 1:
            raise BeamstarError("several formats go into a folder: add --output-dir DIR")
        if len(recordings) > 1 and formats[0] in ("srt", "vtt"):
            raise BeamstarError(
                "subtitles for several files go into a folder: add --output-dir DIR"
            )
        return [_Job(file, {formats[0]: None}) for file, _ in recordings]
    is_named_as_file = folder.endswith(tuple(SUFFIXES[format] for format in formats))
    if os.path.isfile(folder) or (is_named_as_file and not os.path.isdir(folder)):
        raise BeamstarError(f"--output-dir takes a folder; to name the file, use > {folder}")
    jobs = [
        _Job(
            file, {each: Path(folder, name.parent, name.stem + SUFFIXES[each]) for each in formats}
        )
        for file, name in recordings
    ]
    targets = [target for job in jobs for target in job.targets.values() if target]
    target, count = Counter([*targets, *map(partial_of, targets)]).most_common(1)[0]
    if count > 1:
        raise BeamstarError(f"{count} of the files would be written to {target}; rename them")
    return jobs


def _unfinished(jobs: list[_Job], inputs: list[str | None], overwrite: bool) -> list[_Job]:
    """The jobs without the files that exist. No file may be one of `inputs`."""
    for job in jobs:
        for format, target in list(job.targets.items()):
            if target is None:
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            for path in (target, partial_of(target)):
                check_output(path, inputs if path.exists() else ())
            if target.exists() and not overwrite:
                output.note(f"note: {target} exists, so it is skipped; --overwrite replaces it")
                del job.targets[format]
    return [job for job in jobs if job.targets]


def _run(
    job: _Job,
    recognizer: "Recognizer",
    options: TranscribeOptions,
    max_line: int | None,
    label: str,
) -> str | None:
    """Write each segment when it is found. Returns the text, unless the file failed."""
    from beamstar.speech.pipeline import Transcription

    outputs = [TranscriptOutput(job.file, *each, max_line) for each in job.targets.items()]
    is_on_screen = (
        sys.stdout.isatty() and None in job.targets.values() and "json" not in job.targets
    )
    if is_on_screen and label != name_of(job.file):
        output.note(label)
    progress = no_progress if is_on_screen else lambda _, total: output.progress(label, total)
    found, error = Transcription(job.file, recognizer, options, progress), None
    try:
        for segments in found:
            for each in outputs:
                each.add(segments)
    except KeyboardInterrupt:
        for each in outputs:
            each.close(found.transcript, "interrupted", is_final=False)
        raise
    except BeamstarError as failure:
        output.note(f"error: {(error := str(failure))}")
    transcript = found.transcript if found.transcript.duration or not error else None
    for each, target in zip(outputs, job.targets.values(), strict=True):
        # What is left of a damaged recording does not replace an earlier transcript.
        each.close(transcript, error, is_final=not (error and target and target.exists()))
    return None if error else found.transcript.text


def _read_references(path: str, files: list[str], options: FileOptions) -> list[str]:
    from beamstar.speech.error_rate import word_error_rate

    texts = read_references(path, files, options)
    word_error_rate(texts, texts)  # Any fault shows before the work.
    return texts


def _note_error_rate(references: list[str], texts: list[str | None]) -> None:
    from beamstar.speech.error_rate import word_error_rate, words_of

    pairs = [pair for pair in zip(references, texts, strict=True) if pair[1] is not None]
    if count := sum(len(words_of(reference)) for reference, _ in pairs):
        rate = word_error_rate([pair[0] for pair in pairs], [pair[1] or "" for pair in pairs])
        left_out = ", without the files that failed" if len(pairs) < len(texts) else ""
        output.note(f"word error rate (WER) {rate:.2f}% over {count:,} words{left_out}")
