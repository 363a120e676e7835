"""Audio of any length as blocks of mono samples at 16 kHz. FFmpeg decodes it, through PyAV."""

import os
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamstar._support.files import FilePath, name_of
from beamstar.errors import BeamstarError

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

Samples: TypeAlias = NDArray[np.float32]

SAMPLE_RATE = 16_000
_BLOCK = 10 * SAMPLE_RATE
_SLACK_SECONDS = 0.25  # Encoders pad, so a whole file can be this much shorter than it says.
_STATES_ITS_LENGTH = {"flac", "mov", "matroska", "aiff", "caf"}  # Others may only estimate it.


class AudioCutShort(BeamstarError):
    """The audio so far was sound, but the file should have gone on."""


def blocks_of(audio: FilePath | ArrayLike) -> Iterator[Samples]:
    """The samples of a file, or those that are given, which are checked."""
    if isinstance(audio, str | os.PathLike):
        return read_audio(audio)
    samples = _checked(audio)
    return (
        _finite(samples[start : start + _BLOCK], "the audio")
        for start in range(0, len(samples), _BLOCK)
    )


def seconds_of(audio: FilePath | ArrayLike) -> float | None:
    """How long the audio says that it is, for a progress bar."""
    if not isinstance(audio, str | os.PathLike):
        return len(_checked(audio)) / SAMPLE_RATE
    if audio == "-" or (
        os.path.exists(audio) and not os.path.isfile(audio)
    ):  # A pipe can be read only once.
        return None
    with _opened(audio) as (container, _):
        return container.duration / 1e6 if container.duration else None


def _checked(audio: ArrayLike) -> NDArray[np.floating]:
    if hasattr(audio, "detach"):  # A tensor, in any precision and on any device.
        audio = audio.detach().float().cpu().numpy()
    samples = np.asarray(audio)
    if samples.ndim == 2 and 1 in samples.shape:
        samples = samples.reshape(-1)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        given = (
            f"{samples.dtype} of shape {samples.shape}" if samples.ndim else type(audio).__name__
        )
        raise BeamstarError(
            f"audio is a path, or one channel of float samples from -1 to 1 at 16 kHz, not {given}"
        )
    if len(samples) and 100 < max(samples.max(), -samples.min()) < np.inf:
        raise BeamstarError("the samples must lie from -1 to 1: divide 16-bit ones by 32768")
    return samples


def _finite(samples: NDArray[np.floating], name: str) -> Samples:
    if not np.isfinite(samples).all():
        raise BeamstarError(f"{name} holds NaN or infinite samples")
    return samples.astype(np.float32, copy=False)


@contextmanager
def _opened(path: FilePath) -> Iterator[tuple["InputContainer", BinaryIO]]:
    """FFmpeg gets the open file and no protocol, so no name or playlist makes it open another."""
    try:
        import av
    except ImportError:
        raise BeamstarError(
            "reading audio files needs PyAV: in beamstar's folder, run pip install '.[speech]' "
            "(the extra beamstar[speech])"
        ) from None
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            if os.path.isfile(path) and not os.path.getsize(path):
                raise BeamstarError(f"{name_of(path)}: not audio: the file is empty")
            options = {"protocol_whitelist": "none"}
            container = stack.enter_context(
                av.open(file, "r", options=options, metadata_errors="replace")
            )
        except av.FFmpegError:
            raise BeamstarError(
                f"{name_of(path)}: not audio in a format that FFmpeg knows, or cut short"
            ) from None
        except OSError as error:
            raise BeamstarError(f"{name_of(path)}: {error.strerror}") from None
        if not container.streams.audio:
            raise BeamstarError(f"{name_of(path)}: not audio: it has no sound track")
        yield container, file


def read_audio(path: FilePath) -> Iterator[Samples]:
    """The first sound track of a file, with its channels mixed.

    Raises:
        AudioCutShort: After the last block, if the file is damaged or ends before it should.
    """
    with _opened(path) as (container, file):
        from av import FFmpegError

        count, is_damaged = 0, False
        try:
            for block in _decoded(container):
                count += len(block)
                yield _finite(block, name_of(path))
        except FFmpegError:
            is_damaged = True
        seconds = count / SAMPLE_RATE
        if is_damaged or _ends_early(container, file, seconds):
            raise AudioCutShort(f"{name_of(path)}: damaged or cut short after {seconds:.1f} s")


def _decoded(container: "InputContainer") -> Iterator[Samples]:
    """A damaged packet is passed over, since players do that, and is reported at the end."""
    import av

    resampler, form, damage = None, None, None
    for packet in container.demux(container.streams.audio[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            frames, damage = [], error
        for frame in frames:
            assert isinstance(frame, av.AudioFrame)
            if resampler is None or form != (frame.rate, frame.layout.name, frame.format.name):
                yield from _mixed(resampler.resample(None) if resampler else [])
                form = frame.rate, frame.layout.name, frame.format.name
                resampler = av.AudioResampler("flt", rate=SAMPLE_RATE)
            frame.pts = None
            yield from _mixed(resampler.resample(frame))
    yield from _mixed(resampler.resample(None) if resampler else [])
    if damage:
        raise damage


def _mixed(frames: "list[AudioFrame]") -> Iterator[Samples]:
    """The mean of all channels. FFmpeg's own mix drops some, and fails on layouts with no name."""
    for frame in frames:
        yield frame.to_ndarray().reshape(frame.samples, -1).mean(axis=1)


def _ends_early(container: "InputContainer", file: BinaryIO, seconds: float) -> bool:
    """FFmpeg takes the end of a file for the end of its audio, so read each format's own sign."""
    format, stream = container.format.name.split(",")[0], container.streams.audio[0]
    stated = container.duration / 1e6 if container.duration and len(container.streams) == 1 else 0
    if stream.duration and stream.time_base:
        stated = float(stream.duration * stream.time_base)
    is_short = seconds < stated - _SLACK_SECONDS
    if format in _STATES_ITS_LENGTH or not file.seekable():
        return is_short and format in _STATES_ITS_LENGTH
    size = file.seek(0, os.SEEK_END)
    if format == "ogg":  # Its last page is flagged.
        file.seek(max(0, size - 2**16))
        page = (tail := file.read())[tail.rfind(b"OggS\0") :]
        return len(page) < 27 or not page[5] & 4 or len(page) < 27 + sum(page[26 : 27 + page[26]])
    file.seek(0)
    head = file.read(2**20)
    if format == "wav" and head.startswith(b"RIFF") and (chunk := head.find(b"data", 12)) > 0:
        (promised,) = struct.unpack("<I", head[chunk + 4 : chunk + 8].ljust(4, b"\0"))
        return size - chunk - 8 < promised < 2**31 - 2**16  # Writers to a pipe put the most there.
    return format == "mp3" and is_short and (b"Xing\0" in head or b"Info\0" in head)
