"""Audio and video files. FFmpeg decodes them, through PyAV, and judges whether they are whole."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from types import SimpleNamespace
from typing import IO, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.io.files import name_of
from beamstar.speech.extra import require
from beamstar.speech.pipes import Pipe
from beamstar.speech.samples import (
    BLOCK,
    SAMPLE_RATE,
    WAITING,
    AudioCutShort,
    AudioFile,
    Samples,
    in_range,
)
from beamstar.speech.whisper.languages import code_of

require("av", "reading audio files")

import av  # noqa: E402
from av.container import InputContainer  # noqa: E402

_SLACK_SECONDS = 0.25  # Encoders pad, and tags pass for packets, so a whole file may lack as much.
_LONGEST_GAP = 3600  # Seconds. A longer jump in a track's times is a clock that was reset.
_INVERTED = -0.8  # The correlation with the first channel under which another is turned over.
_PLACEHOLDER_BYTES = 2**31 - 2**26
# The languages that have a second three-letter code, which Matroska prefers.
_BIBLIOGRAPHIC = """
    alb:sq arm:hy baq:eu bur:my chi:zh cze:cs dut:nl fre:fr geo:ka ger:de gre:el ice:is mac:mk
    mao:mi may:ms per:fa rum:ro slo:sk tib:bo wel:cy
"""


def read_track(source: AudioFile, track: int | None, language: str | None) -> Iterator[Samples]:
    """As `audio.read_audio`."""
    name = _name(source)
    with _binary(source) as file:
        if _is_seekable(file):
            yield from _Reader(file, name).blocks(track, language)
            return
        with closing(Pipe(file)) as pipe:
            failure = None
            try:
                yield from _Reader(pipe, name).blocks(track, language)
            except _NoSuchTrack:
                raise
            except BeamstarError as error:
                failure = error
            if whole := pipe.whole():
                yield from _Reader(whole, name).blocks(track, language)
            elif failure:
                raise failure


def expected_seconds(source: AudioFile) -> float | None:
    """FFmpeg's estimate of a file's length. What is not audio is refused."""
    is_named = isinstance(source, str | os.PathLike)
    if is_named and os.path.exists(source) and not os.path.isfile(source):  # type: ignore[arg-type]
        return None  # A named pipe can be opened only once.
    with _binary(source) as file:
        if not _is_seekable(file):
            return None
        with _opened(file, _name(source)) as container:
            return container.duration / av.time_base if container.duration else None


class _NoSuchTrack(BeamstarError):
    pass


def _name(source: AudioFile) -> str:
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return name_of(name) if isinstance(name, str | os.PathLike) else "the audio"


def _is_seekable(file: BinaryIO) -> bool:
    return hasattr(file, "seekable") and file.seekable()


@contextmanager
def _binary(source: AudioFile) -> Iterator[BinaryIO]:
    with ExitStack() as stack:
        try:
            if isinstance(source, io.TextIOBase):
                raise BeamstarError(f"{_name(source)} is open as text: open it with 'rb'")
            if not isinstance(source, str | os.PathLike):
                yield source
            else:
                yield sys.stdin.buffer if source == "-" else stack.enter_context(open(source, "rb"))
        except OSError as error:
            raise BeamstarError(f"{_name(source)}: {error.strerror or error}") from None


def _open(file: object, **options: str) -> InputContainer:
    """FFmpeg gets the open file and no protocol, so no name or playlist makes it open another."""
    options["protocol_whitelist"] = "none"
    return av.open(cast(BinaryIO, file), "r", options=options, metadata_errors="replace")


@contextmanager
def _opened(file: IO[bytes] | Pipe, name: str) -> Iterator[InputContainer]:
    if not isinstance(file, Pipe):
        if not file.seek(0, os.SEEK_END) and not file.tell():
            raise BeamstarError(f"{name}: not audio: the file is empty")
        file.seek(0)
    # By default FFmpeg would read five seconds of live audio before it gave any.
    options = {"analyzeduration": "200000", "max_probe_packets": "1"}
    try:
        container = _open(file, **(options if isinstance(file, Pipe) else {}))
    except (av.FFmpegError, OSError):
        message = f"{name}: not audio in a format that FFmpeg knows, or cut short"
        raise BeamstarError(message) from None
    with container:
        if not container.streams.audio:
            raise BeamstarError(f"{name}: not audio: it has no sound track")
        yield container


def _stated_seconds(file: IO[bytes]) -> float:
    """The duration that a file states, or 0.

    Where a file states none, or more than it holds, FFmpeg estimates one from its size. So a
    duration is stated only if it stays the same when FFmpeg is told another size.
    """
    size = file.seek(0, os.SEEK_END) or 0
    for sizes in ((2**33, 2**34), (size, size + size // 50 + 1000)):
        first, second = (_duration_if_sized(file, each) for each in sizes)
        if first and first == second:
            return first
    return 0


def _duration_if_sized(file: IO[bytes], size: int) -> float:
    position = 0

    def seek(offset: int, whence: int = os.SEEK_SET) -> int:
        nonlocal position
        return (position := offset + (0, position, size)[whence])

    def read(count: int) -> bytes:
        file.seek(position)
        seek(len(data := file.read(count)), os.SEEK_CUR)
        return data

    sized = SimpleNamespace(read=read, seek=seek, tell=lambda: position)
    with suppress(av.FFmpegError, OSError, IndexError), _open(sized) as container:
        return _duration(container)
    return 0


def _duration(container: InputContainer) -> float:
    """0 for the placeholder that a program puts in a header when it writes to a pipe."""
    seconds, track = (container.duration or 0) / av.time_base, container.streams.audio[0]
    if container.format.name == "avi":  # FFmpeg scales its duration by the file's size.
        return float(track.frames * (track.time_base or 0))
    is_plain = container.format.name in ("wav", "aiff", "au", "w64")
    return 0 if is_plain and seconds * (track.bit_rate or 0) / 8 > _PLACEHOLDER_BYTES else seconds


def _chosen(
    container: InputContainer, name: str, track: int | None, language: str | None
) -> av.AudioStream:
    """The track that is asked for; else one in the language, and the default among equals."""
    tracks = container.streams.audio
    listed = ", ".join(f"{n} ({each.language or 'und'})" for n, each in enumerate(tracks, 1))
    if track is not None and track > len(tracks):
        raise _NoSuchTrack(f"{name} has no sound track {track}; it has {listed}")
    if track is not None or len(tracks) == 1:
        return tracks[(track or 1) - 1]
    require("icu4py", "choosing among sound tracks")
    from icu4py.locale import Locale

    def rank(stream: av.AudioStream) -> tuple[bool, bool]:
        tag = Locale(stream.language or "und").language
        code = dict(pair.split(":") for pair in _BIBLIOGRAPHIC.split()).get(tag, tag)
        is_default = av.stream.Disposition.default in stream.disposition
        return code == code_of(language or "?"), is_default

    best = max(tracks, key=rank)
    message = f"{name} has the sound tracks {listed}; using {tracks.index(best) + 1}"
    warnings.warn(f"{message}. Set track (--track) for another", BeamstarWarning, stacklevel=2)
    return best


class _Reader:
    """One pass over a file."""

    def __init__(self, file: IO[bytes] | Pipe, name: str) -> None:
        self._file, self._name = file, name
        self._pipe = file if isinstance(file, Pipe) else None
        self._reached = self._lost = 0.0  # seconds: the end of any packet, and of damaged ones

    def blocks(self, track: int | None, language: str | None) -> Iterator[Samples]:
        count, pipe = 0, self._pipe
        with _opened(self._file, self._name) as container:
            stated = _duration(container)
            parts, size = [WAITING], 0
            for part in self._decoded(container, _chosen(container, self._name, track, language)):
                parts.append(part)
                count, size = count + len(part), size + len(part)
                if pipe:
                    pipe.commit(len(part) / SAMPLE_RATE)
                is_waiting = pipe and pipe.is_waiting
                if size and (size >= BLOCK or is_waiting):
                    yield in_range(np.concatenate(parts), self._name)
                    parts, size = [WAITING], 0
                    yield from [WAITING] if is_waiting else ()
            if size:
                yield in_range(np.concatenate(parts), self._name)
        seconds = count / SAMPLE_RATE
        stated = stated if isinstance(self._file, Pipe) else _stated_seconds(self._file)
        if self._lost > _SLACK_SECONDS or max(self._reached, seconds) < stated - _SLACK_SECONDS:
            raise AudioCutShort(f"{self._name}: damaged or cut short after {seconds:.1f} s")

    def _decoded(self, container: InputContainer, track: av.AudioStream) -> Iterator[Samples]:
        """Times count from the first packet of any track, as in a player."""
        mixer, due = None, (container.start_time or 0) / av.time_base
        for frame in self._frames(container, track):
            gap, form = (frame.time or 0) - due, _form_of(frame)
            if mixer is None or mixer.form != form or gap > _SLACK_SECONDS:
                yield from mixer.mix(None) if mixer else ()
                mixer = _Mixer(frame)
            if gap > _SLACK_SECONDS:
                due += gap
                silent = round(gap * SAMPLE_RATE) if gap < _LONGEST_GAP else 0
                for start in range(0, silent, BLOCK):
                    yield np.zeros(min(BLOCK, silent - start), np.float32)
            due += frame.samples / frame.rate
            yield from mixer.mix(frame)
        yield from mixer.mix(None) if mixer else ()

    def _frames(self, container: InputContainer, track: av.AudioStream) -> Iterator[av.AudioFrame]:
        """A damaged packet is passed over, since players do that, and is reported at the end."""
        try:
            for packet in container.demux():
                length = float((packet.duration or 0) * packet.time_base)
                start = float((packet.pts or packet.dts or 0) * packet.time_base)
                self._reached = max(self._reached, start + length)
                if packet.stream.index == track.index:
                    try:
                        yield from track.decode(packet)
                    except av.InvalidDataError:
                        self._lost += length or np.inf
        except av.FFmpegError:
            self._lost = np.inf


def _form_of(frame: av.AudioFrame) -> tuple[int, int, str]:
    return frame.rate, frame.layout.nb_channels, frame.format.name


class _Mixer:
    """Takes the mean of the channels of frames of one form, and resamples it.

    FFmpeg's own mix drops some channels, and fails on many layouts. A channel that was wired the
    wrong way round would cancel the first, and so is turned over.
    """

    def __init__(self, first: av.AudioFrame) -> None:
        self.form, self._resampler = _form_of(first), av.AudioResampler("flt", rate=SAMPLE_RATE)
        self._packer = av.AudioResampler(first.format.packed) if first.format.is_planar else None
        # For each channel so far, the sum of its squares, and of its products with the first.
        self._energy, self._shared = np.zeros((2, first.layout.nb_channels))

    def mix(self, frame: av.AudioFrame | None) -> Iterator[Samples]:
        """None gives what the resampler still holds."""
        if frame is not None:
            frame.pts = None
            (packed,) = self._packer.resample(frame) if self._packer else [frame]
            mean = self._mean(packed.to_ndarray().reshape(packed.samples, -1))
            frame = av.AudioFrame.from_ndarray(mean[None], "flt", "mono")
            frame.rate = self.form[0]
        for resampled in self._resampler.resample(frame):
            yield resampled.to_ndarray()[0].astype(np.float32)

    def _mean(self, stored: NDArray[np.generic]) -> Samples:
        channels = stored.astype(np.float32)
        if stored.dtype.kind != "f":
            channels = channels / 2 ** (8 * stored.itemsize - 1) - (stored.dtype.kind == "u")
        if channels.shape[1] == 1:
            return channels[:, 0]
        self._energy += np.einsum("ij,ij->j", channels, channels)
        self._shared += np.einsum("ij,i->j", channels, channels[:, 0])
        is_inverted = self._shared < _INVERTED * np.sqrt(self._energy * self._energy[0])
        return np.where(is_inverted, -channels, channels).mean(axis=1)
