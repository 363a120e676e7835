"""`beamstar align`: the times of a text that the user has."""

from itertools import groupby
from typing import Annotated, Literal

import typer

from beamstar.cli import output
from beamstar.cli.file_flags import with_file_flags
from beamstar.cli.transcripts import (
    DeviceFlag,
    Int8Flag,
    LanguageFlag,
    MaxLineFlag,
    ModelFlag,
    ThreadsFlag,
    TrackFlag,
    TranscriptOutput,
)
from beamstar.errors import BeamstarError
from beamstar.io.files import name_of
from beamstar.io.formats import FileOptions
from beamstar.io.references import read_references
from beamstar.neural.settings import Settings
from beamstar.speech.options import TranscribeOptions

_MOST_NAMED = 10


def register(app: typer.Typer) -> None:
    app.command()(align)


@with_file_flags
def align(
    file_options: FileOptions,
    audio: Annotated[
        str, typer.Argument(metavar="AUDIO", help="An audio or video file; - is standard input.")
    ],
    text_file: Annotated[
        str, typer.Argument(metavar="TEXT_FILE", help="What is said in it: text, or subtitles.")
    ],
    model: ModelFlag = None,
    format: Annotated[
        Literal["srt", "vtt", "json"] | None,
        typer.Option(help="Subtitles, or every word's time.", show_default="srt"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    max_line: MaxLineFlag = None,
    language: LanguageFlag = None,
    track: TrackFlag = None,
    int8: Int8Flag = False,
    threads: ThreadsFlag = None,
    device: DeviceFlag = None,
) -> None:
    """Find when each word of a text is said, and print it as subtitles or JSON."""
    if as_json and format not in (None, "json"):
        raise BeamstarError(f"--json and --format {format} are two formats: choose one")
    if audio == text_file == "-":
        raise BeamstarError("only one of the audio and the text can be standard input")
    from beamstar.speech.alignment import aligned, words_to_align
    from beamstar.speech.timed_text import text_of
    from beamstar.speech.transcribe import transcription

    words = words_to_align(*read_references(text_file, [audio], file_options))
    found = transcription(
        audio,
        model,
        None,
        TranscribeOptions(language=language, track=track),
        lambda _, total: output.progress(name_of(audio), total),
        Settings(int8=int8, threads=threads, device=device),
    )
    transcript = aligned(words, found.run())
    printed = TranscriptOutput(audio, "json" if as_json else format or "srt", None, max_line)
    printed.add(transcript.segments)
    printed.close(transcript, None, is_final=True)
    runs = [
        list(run) for spoken, run in groupby(transcript.words, lambda w: w.spoken) if not spoken
    ]
    for run in runs[:_MOST_NAMED]:
        output.note(f"note: not found in the audio, near {run[0].start:.1f} s: {text_of(run):.200}")
    if runs[_MOST_NAMED:]:
        output.note(f"note: and {len(runs) - _MOST_NAMED:,} more passages, which are all marked")
