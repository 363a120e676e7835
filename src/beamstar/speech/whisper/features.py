"""Whisper's input: a log-mel spectrogram, as its feature extractor in transformers computes it."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from beamstar._support.products import product
from beamstar.speech.audio import SAMPLE_RATE, Samples

HOP = 160
_FFT = 400


def log_mel(samples: Samples, bins: int, frames: int) -> NDArray[np.float32]:
    """[bins, frames], for samples that are padded with zeros. Frames of padding cost nothing."""
    heard = min(frames, len(samples) // HOP + 3)
    padded = np.pad(samples, (0, min(frames * HOP, heard * HOP + _FFT) - len(samples)))
    pieces = sliding_window_view(np.pad(padded, _FFT // 2, "reflect"), _FFT)[::HOP][:heard]
    spectrum = np.fft.rfft(pieces * np.hanning(_FFT + 1)[:-1].astype(np.float32))
    power = spectrum.real**2 + spectrum.imag**2
    logs = np.full((bins, frames), -10, np.float32)
    logs[:, :heard] = np.log10(np.maximum(product(mel_filters(bins, _FFT), power.T), 1e-10))
    return (np.maximum(logs, logs.max() - 8) + 4) / 4


@cache
def mel_filters(bins: int, fft_size: int) -> NDArray[np.float32]:
    """Triangles of equal area on Slaney's scale, which is linear up to 1 kHz, or mel 15."""
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / log_step, bins + 2)[:, None]
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(log_step * (mels - 15)))
    low, middle, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)
    heights = np.minimum((hertz - low) / (middle - low), (high - hertz) / (high - middle))
    return (np.maximum(heights, 0) * 2 / (high - low)).astype(np.float32)
