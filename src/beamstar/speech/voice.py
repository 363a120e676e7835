"""Voice activity detection: Silero VAD's network, which needs no other runtime here.

For each frame of 32 ms: four short spectra, four convolutions over them, and one step of an LSTM.
The network misses quiet speech under hum or after a loud sound, so it also gets a copy of the audio
with no hum and an even level. That copy is worse over music, so the higher probability counts.
hatch_build.py takes the weights from their makers' wheel.
"""

from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from safetensors.numpy import load_file

from beamstar._support.jit import lean, lean_kernel
from beamstar._support.products import Floats, add_product, product
from beamstar.speech.audio import SAMPLE_RATE, Samples

FRAME = 512
"""The samples that get one probability."""
WEIGHTS = Path(__file__).with_name("silero-vad.safetensors")

_CONTEXT, _FFT, _STATE = 64, 256, 128
_STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}
_LOWEST_HERTZ = 100
# The level rises at once, and falls by 60 dB a second. Chosen on LJ Speech among music and hum.
_DECAY, _WANTED_LEVEL, _MOST_GAIN = 10 ** (-3 * FRAME / SAMPLE_RATE), 0.1, 100


class VoiceDetector:
    """Follows one recording. How it is cut into calls changes no probability."""

    def __init__(self) -> None:
        self._unread = np.zeros(0, np.float32)
        self._plain, self._even = _VoiceNetwork(), _VoiceNetwork()
        self._filters, self._level = _high_pass(), np.zeros(1)

    def __call__(self, samples: Samples) -> Floats:
        """The probability of speech in each frame that these samples complete."""
        samples = np.concatenate([self._unread, samples], dtype=np.float32)
        count = len(samples) // FRAME
        samples, self._unread = samples[: count * FRAME], samples[count * FRAME :]
        if not count:
            return np.zeros(0, np.float32)
        even = samples.copy()
        _condition(even.reshape(count, FRAME), self._filters, self._level)
        return np.maximum(self._plain(samples), self._even(even))


class _VoiceNetwork:
    def __init__(self) -> None:
        self._context = np.zeros(_CONTEXT, np.float32)
        self._hidden, self._cell = np.zeros((2, _STATE), np.float32)

    def __call__(self, samples: Samples) -> Floats:
        """The samples are whole frames."""
        count, weights = len(samples) // FRAME, _weights()
        samples, self._context = np.append(self._context, samples), samples[-_CONTEXT:]
        frames = sliding_window_view(samples, _CONTEXT + FRAME)[::FRAME]
        padded = np.pad(frames, ((0, 0), (0, _CONTEXT)), "reflect")
        pieces = sliding_window_view(padded, _FFT, axis=1)[:, :: _FFT // 2]
        x = np.abs(np.fft.rfft(pieces * weights["stft_conv.weight"][:_FFT, 0]))
        for name, stride in _STRIDES.items():
            taps = sliding_window_view(np.pad(x, ((0, 0), (1, 1), (0, 0))), 3, axis=1)[:, ::stride]
            x = _affine(taps.reshape(count * taps.shape[1], -1), f"{name}.weight", f"{name}.bias")
            x = np.maximum(x, 0).reshape(count, taps.shape[1], -1)
        gates = _affine(x[:, 0], "lstm_cell.weight_ih", "lstm_cell.bias_ih")
        gates += weights["lstm_cell.bias_hh"]
        states = np.empty((count, _STATE), np.float32)
        _lstm(gates, weights["lstm_cell.weight_hh"], self._hidden, self._cell, states)
        logits = _affine(np.maximum(states, 0), "final_conv.weight", "final_conv.bias")[:, 0]
        return (1 + np.tanh(logits / 2)) / 2


def _high_pass() -> NDArray[np.float64]:
    """A Butterworth filter of order 4, as two rows: the gain, two feedbacks, and two states."""
    k, dampings = np.tan(np.pi * _LOWEST_HERTZ / SAMPLE_RATE), 2 * np.cos(np.pi / 8 * np.r_[1, 3])
    rows = [
        np.array([1, 2 * (k * k - 1), 1 - k * d + k * k, 0, 0]) / (1 + k * d + k * k)
        for d in dampings
    ]
    return np.array(rows)


@lean_kernel
def _condition(frames: Floats, filters: NDArray[np.float64], level: NDArray[np.float64]) -> None:
    """Filter the frames in place, and raise quiet ones."""
    for frame in range(len(frames)):
        energy = 0.0
        for at in range(FRAME):
            y = frames[frame, at] + 1e-9 * (at & 1)  # Else silence decays to slow subnormals.
            for row in range(2):
                x = filters[row, 0] * y
                y = x + filters[row, 3]
                filters[row, 3] = filters[row, 4] - 2 * x - filters[row, 1] * y
                filters[row, 4] = x - filters[row, 2] * y
            frames[frame, at], energy = y, energy + y * y
        level[0] = max(np.sqrt(energy / FRAME), level[0] * _DECAY, _WANTED_LEVEL / _MOST_GAIN)
        for at in range(FRAME):
            frames[frame, at] *= max(1.0, _WANTED_LEVEL / level[0])


@cache
def _weights() -> dict[str, Floats]:
    """Each matrix is [inputs, outputs]."""
    return {
        name: np.ascontiguousarray(each.reshape(len(each), -1).T) if each.ndim > 1 else each
        for name, each in load_file(WEIGHTS).items()
    }


def _affine(x: Floats, weight: str, bias: str) -> Floats:
    return product(x, _weights()[weight]) + _weights()[bias]


@lean
def _sigmoid(x: float) -> float:
    return 1 / (1 + np.exp(-x))


@lean_kernel
def _lstm(gates: Floats, recurrent: Floats, hidden: Floats, cell: Floats, states: Floats) -> None:
    """`gates` holds each step's input terms, in torch's order: input, forget, cell and output."""
    for step in range(len(gates)):
        row = gates[step]
        add_product(hidden, recurrent, row)
        for at in range(_STATE):
            kept = _sigmoid(row[_STATE + at]) * cell[at]
            cell[at] = kept + _sigmoid(row[at]) * np.tanh(row[2 * _STATE + at])
            hidden[at] = states[step, at] = _sigmoid(row[3 * _STATE + at]) * np.tanh(cell[at])
