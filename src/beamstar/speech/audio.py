"""Audio of any length as blocks of mono samples at 16 kHz. FFmpeg decodes it, through PyAV."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, name_of
from beamstar.speech.truncation import is_cut_short

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

Samples: TypeAlias = NDArray[np.float32]

SAMPLE_RATE = 16_000
_BLOCK = 10 * SAMPLE_RATE
_SLACK_SECONDS = 0.25  # Encoders pad, and tags pass for packets, so a whole file may lack as much.
_LONGEST_GAP = 3600  # Seconds. A longer jump in a track's times is a clock that was reset.
_LOUDEST = 100  # Samples beyond this are on the scale of integers.
_INVERTED = -0.8  # The correlation with the first channel under which another is turned over.


class AudioCutShort(BeamstarError):
    """The audio so far was sound, but the file should have gone on."""


def blocks_of(audio: FilePath | ArrayLike) -> Iterator[Samples]:
    """The samples of a file, or those that are given, which are checked."""
    if isinstance(audio, str | os.PathLike):
        return read_audio(audio)
    samples = _checked(audio)
    return (
        _in_range(samples[start : start + _BLOCK], "the audio")
        for start in range(0, len(samples), _BLOCK)
    )


def seconds_of(audio: FilePath | ArrayLike) -> float | None:
    """How long the audio says that it is, for a progress bar."""
    if not isinstance(audio, str | os.PathLike):
        return len(_checked(audio)) / SAMPLE_RATE
    if _is_stream(audio):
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
    return samples


def _in_range(samples: NDArray[np.floating], name: str) -> Samples:
    if not np.isfinite(peak := np.abs(samples).max(initial=0)):
        raise BeamstarError(f"{name} holds NaN or infinite samples")
    if peak > _LOUDEST:
        raise BeamstarError(
            f"{name}: float samples must lie from -1 to 1; divide 16-bit ones by 32768"
        )
    return samples.astype(np.float32, copy=False)


def _is_stream(path: FilePath) -> bool:
    """Whether it can be read only once, and in order, as a pipe can."""
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path))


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
            if _is_stream(path):  # An MP4 file may keep its index at its end.
                stream, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, file)
            if not file.seek(0, os.SEEK_END):
                raise BeamstarError(f"{name_of(path)}: not audio: the file is empty")
            file.seek(0)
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
    """The first sound track of a file, with its channels mixed, and silence where it has gaps.

    Raises:
        AudioCutShort: After the last block, if the file is damaged or ends before it should.
    """
    with _opened(path) as (container, file):
        from av import FFmpegError

        count, is_damaged = 0, False
        try:
            for block in _decoded(container):
                count += len(block)
                yield _in_range(block, name_of(path))
        except FFmpegError:
            is_damaged = True
        seconds, format = count / SAMPLE_RATE, container.format.name.split(",")[0]
        is_short = seconds < _stated_end(container) - _SLACK_SECONDS
        if is_damaged or is_cut_short(file, format, is_short):
            raise AudioCutShort(f"{name_of(path)}: damaged or cut short after {seconds:.1f} s")


def _start_of(container: "InputContainer") -> float:
    """The time of the first packet of any track, from which a player counts."""
    return (container.start_time or 0) / 1e6


def _stated_end(container: "InputContainer") -> float:
    track = container.streams.audio[0]
    end = ((track.start_time or 0) + (track.duration or 0)) * (track.time_base or 0)
    return float(end) - _start_of(container)


def _decoded(container: "InputContainer") -> Iterator[Samples]:
    mixer, due = None, _start_of(container)
    for frame in _frames(container):
        gap = (frame.time or 0) - due
        if mixer is None or mixer.form != _form_of(frame) or gap > _SLACK_SECONDS:
            yield from mixer.mix(None) if mixer else ()
            mixer = _Mixer(frame)
        if gap > _SLACK_SECONDS:
            due += gap
            silent = round(gap * SAMPLE_RATE) if gap < _LONGEST_GAP else 0
            for start in range(0, silent, _BLOCK):
                yield np.zeros(min(_BLOCK, silent - start), np.float32)
        due += frame.samples / frame.rate
        yield from mixer.mix(frame)
    yield from mixer.mix(None) if mixer else ()


def _frames(container: "InputContainer") -> "Iterator[AudioFrame]":
    """A damaged packet is passed over, since players do that, and is reported at the end."""
    import av

    damage, lost = None, 0.0
    for packet in container.demux(container.streams.audio[0]):
        try:
            yield from (frame for frame in packet.decode() if isinstance(frame, av.AudioFrame))
        except av.InvalidDataError as error:
            damage = error
            lost += float(packet.duration * packet.time_base) if packet.duration else np.inf
    if damage and lost > _SLACK_SECONDS:
        raise damage


def _form_of(frame: "AudioFrame") -> tuple[int, str, str]:
    return frame.rate, frame.layout.name, frame.format.name


class _Mixer:
    """Resamples frames of one form, and takes the mean of their channels.

    FFmpeg's own mix drops some channels, and fails on layouts with no name. A channel that was
    wired the wrong way round would cancel the first, and so is turned over.
    """

    def __init__(self, first: "AudioFrame") -> None:
        from av import AudioResampler

        self.form, self._resampler = _form_of(first), AudioResampler("flt", rate=SAMPLE_RATE)
        # For each channel so far, the sum of its squares, and of its products with the first.
        self._energy, self._shared = np.zeros((2, first.layout.nb_channels))

    def mix(self, frame: "AudioFrame | None") -> Iterator[Samples]:
        """None gives what the resampler still holds."""
        if frame is not None:
            frame.pts = None
        for resampled in self._resampler.resample(frame):
            channels = resampled.to_ndarray().reshape(resampled.samples, -1)
            self._energy += np.einsum("ij,ij->j", channels, channels)
            self._shared += np.einsum("ij,i->j", channels, channels[:, 0])
            is_inverted = self._shared < _INVERTED * np.sqrt(self._energy * self._energy[0])
            yield np.where(is_inverted, -channels, channels).mean(axis=1)
