"""Printing and saving transcripts, for `transcribe` and `align`, a segment at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

import typer

from beamstar.cli import output
from beamstar.errors import BeamstarError
from beamstar.io.writing import write_atomically

if TYPE_CHECKING:
    from beamstar.speech.transcript import Segment, Transcript

TranscriptFormat: TypeAlias = Literal["text", "srt", "vtt", "json", "jsonl"]
SUFFIXES: dict[TranscriptFormat, str] = {
    "text": ".txt",
    "srt": ".srt",
    "vtt": ".vtt",
    "json": ".json",
    "jsonl": ".jsonl",
}

ModelFlag: TypeAlias = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="A speech model: a folder, or hf:NAME.",
        show_default="Parakeet, or Whisper for what that cannot do",
    ),
]
LanguageFlag: TypeAlias = Annotated[
    str | None,
    typer.Option(metavar="CODE", help="What is spoken, such as en.", show_default="detected"),
]
TrackFlag: TypeAlias = Annotated[
    int | None,
    typer.Option(metavar="N", help="Which sound track, from 1.", show_default="the file's default"),
]
MaxLineFlag: TypeAlias = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        help="The most characters in a line of subtitles.",
        show_default="42, or 16 in Chinese",
    ),
]
Int8Flag: TypeAlias = Annotated[
    bool, typer.Option("--int8", help="Run the model with 8-bit weights, which is faster.")
]
ThreadsFlag: TypeAlias = Annotated[
    int | None, typer.Option(help="The model's threads.", show_default="all cores")
]
DeviceFlag: TypeAlias = Annotated[
    str | None, typer.Option(metavar="NAME", help="A torch device, such as cuda.")
]


def partial_of(target: Path) -> Path:
    """Where a transcript grows until it is whole."""
    return target.with_suffix(f".partial{target.suffix}")


class TranscriptOutput:
    """One recording in one format. A `target` of None is standard output."""

    def __init__(
        self, file: str, format: TranscriptFormat, target: Path | None, max_line: int | None
    ) -> None:
        from beamstar.speech.subtitles import SubtitleWriter

        self._file, self._format, self._target = file, format, target
        self._subtitles = SubtitleWriter(format, max_line) if format in ("srt", "vtt") else None
        self._written = self._is_in_line = False

    def add(self, segments: Sequence["Segment"]) -> None:
        """No segments means that live audio has paused, so that nothing should be held back."""
        if self._subtitles:
            self._write(self._subtitles.add(segments) if segments else self._subtitles.flush())
        elif self._format == "jsonl":
            self._write("".join(_json_line({"file": self._file, **s.to_dict()}) for s in segments))
        elif self._format == "text":
            for segment in segments:
                space = " " * (self._is_in_line and segment.words[0].spaced)
                self._write(space + " ".join(segment.text.split()))
                self._is_in_line = True
            self._write("\n" * (self._is_in_line and not segments))
            self._is_in_line = bool(segments)

    def close(self, transcript: "Transcript | None", error: str | None, is_final: bool) -> None:
        """Write the rest. Only if `is_final` does the file take its own name."""
        if self._target and not transcript:
            return
        if self._subtitles and transcript:
            self._write(self._subtitles.flush(transcript.duration))
        elif self._format == "json":
            record = {"file": self._file, **(transcript.to_dict() if transcript else {})}
            self._write(_json_line(record | ({"error": error} if error else {})))
        elif self._format == "text" and (self._is_in_line or not self._written):
            self._write("\n")  # A file that failed keeps its line.
        if self._target and (is_final or self._written):
            self._save(self._target, is_final)

    def _save(self, target: Path, is_final: bool) -> None:
        if not is_final:
            output.note(f"note: what was transcribed so far is in {partial_of(target)}")
            return
        with write_atomically(target) as stream:
            stream.write(partial_of(target).read_bytes() if self._written else b"")
        partial_of(target).unlink(missing_ok=True)

    def _write(self, text: str) -> None:
        if not text:
            return
        if self._target is None:
            output.print_line(text, end="")
        else:
            path = partial_of(self._target)
            try:
                if not self._written:
                    path.unlink(missing_ok=True)
                with path.open("ab") as stream:
                    stream.write(text.encode(errors="backslashreplace"))
            except OSError as error:
                raise BeamstarError(f"cannot write {path}: {error.strerror}") from error
        self._written = True


def _json_line(record: dict[str, object]) -> str:
    return f"{output.json_line(record)}\n"
