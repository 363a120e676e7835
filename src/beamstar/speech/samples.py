"""Blocks of mono samples at 16 kHz, which every source of audio gives."""

from typing import BinaryIO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath

Samples: TypeAlias = NDArray[np.float32]
AudioFile: TypeAlias = FilePath | BinaryIO

SAMPLE_RATE = 16_000
BLOCK = 10 * SAMPLE_RATE
WAITING: Samples = np.zeros(0, np.float32)
"""The empty block, by which live audio says that no more of it has arrived yet."""

_LOUDEST = 100  # Samples beyond this are on the scale of integers.


class AudioCutShort(BeamstarError):
    """The audio so far was sound, but the file should have gone on."""


def in_range(samples: NDArray[np.floating], name: str) -> Samples:
    if not np.isfinite(peak := np.abs(samples).max(initial=0)):
        raise BeamstarError(f"{name} holds NaN or infinite samples")
    if peak > _LOUDEST:
        raise BeamstarError(
            f"{name}: float samples must lie from -1 to 1; divide 16-bit ones by 32768"
        )
    return samples.astype(np.float32, copy=False)
