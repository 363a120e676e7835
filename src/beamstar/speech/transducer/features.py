"""Parakeet's input: a log-mel spectrogram in which each bin has a mean of 0 and a variance of 1."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.sparse import csr_array

from beamstar.speech.audio import Samples
from beamstar.speech.whisper.features import mel_filters


@dataclass(frozen=True)
class LogMel:
    """The settings of transformers' `ParakeetFeatureExtractor`. Lengths are in samples."""

    bins: int
    hop: int
    fft_size: int
    window: int
    preemphasis: float

    def __call__(self, samples: Samples) -> NDArray[np.float32]:
        """[frames, bins]. Audio is padded to the two frames that a variance needs."""
        samples = np.pad(samples, (0, max(0, 2 * self.hop - len(samples))))
        samples[1:] -= np.float32(self.preemphasis) * samples[:-1]
        margin = (self.fft_size - self.window) // 2
        padded = np.pad(samples, self.fft_size // 2)[margin:]
        pieces = sliding_window_view(padded, self.window)[:: self.hop][: len(samples) // self.hop]
        spectrum = np.fft.rfft(pieces * np.hanning(self.window).astype(np.float32), self.fft_size)
        power = spectrum.real**2 + spectrum.imag**2
        # A dense product would leave the threads of BLAS spinning while the encoder runs.
        mel = csr_array(mel_filters(self.bins, self.fft_size)) @ power.T
        logs = np.log(mel.T + 2.0**-24, dtype=np.float64)
        normalized = (logs - logs.mean(axis=0)) / (logs.std(axis=0, ddof=1) + 1e-5)
        return np.ascontiguousarray(normalized, np.float32)
