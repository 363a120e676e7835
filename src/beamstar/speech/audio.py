"""Audio of any length and from any source, as blocks of mono samples at 16 kHz."""

import os
from collections.abc import Iterator
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamstar.errors import BeamstarError
from beamstar.speech.samples import BLOCK, SAMPLE_RATE, WAITING, AudioFile, Samples, in_range

__all__ = ["SAMPLE_RATE", "Audio", "Samples", "blocks_of", "read_audio", "seconds_of"]

Audio: TypeAlias = AudioFile | ArrayLike | Iterator[ArrayLike]
"""A file, by its name or open; samples; or a stream of blocks of samples."""


def blocks_of(
    audio: Audio, track: int | None = None, language: str | None = None
) -> Iterator[Samples]:
    """The samples of any audio, checked. `track` and `language` choose among a file's tracks."""
    if _is_file(audio):
        return read_audio(cast(AudioFile, audio), track, language)
    if track not in (None, 1):
        raise BeamstarError(f"track {track} is asked for, but samples are only one track")
    if isinstance(audio, Iterator):
        return (block for each in audio for block in (*_in_blocks(_checked(each)), WAITING))
    return _in_blocks(_checked(audio))


def read_audio(
    source: AudioFile, track: int | None = None, language: str | None = None
) -> Iterator[Samples]:
    """One sound track of a file, with its channels mixed, and silence where it has gaps.

    Raises:
        AudioCutShort: After the last block, if the file is damaged or ends before it should.
    """
    from beamstar.speech.containers import read_track

    return read_track(source, track, language)


def seconds_of(audio: Audio) -> float | None:
    """How long the audio says that it is, for a progress bar. It reads nothing of a stream."""
    if _is_file(audio):
        from beamstar.speech.containers import expected_seconds

        return expected_seconds(cast(AudioFile, audio))
    return None if isinstance(audio, Iterator) else len(_checked(audio)) / SAMPLE_RATE


def _is_file(audio: Audio) -> bool:
    return isinstance(audio, str | os.PathLike) or hasattr(audio, "read")


def _in_blocks(samples: NDArray[np.floating]) -> Iterator[Samples]:
    starts = range(0, len(samples), BLOCK)
    return (in_range(samples[start : start + BLOCK], "the audio") for start in starts)


def _checked(audio: object) -> NDArray[np.floating]:
    if hasattr(audio, "detach"):  # A tensor, in any precision and on any device.
        audio = audio.detach().float().cpu().numpy()
    if isinstance(audio, bytes | bytearray):
        raise BeamstarError("for the bytes of an audio file, give io.BytesIO(data)")
    samples = np.asarray(audio)
    if samples.ndim == 2 and 1 in samples.shape:
        samples = samples.reshape(-1)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        given = (
            f"{samples.dtype} of shape {samples.shape}" if samples.ndim else type(audio).__name__
        )
        raise BeamstarError(
            f"audio is a file, or one channel of float samples from -1 to 1 at 16 kHz, not {given}"
        )
    return samples
