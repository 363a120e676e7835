"""Parakeet's parts on the fast engine. Threads may share each of them."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from beamstar.neural.fast.conformer import ConformerEncoder
from beamstar.neural.fast.forward import Activations, Pass
from beamstar.neural.fast.graph import Variable
from beamstar.neural.fast.kernels.matmul import ADD, IDENTITY
from beamstar.neural.fast.layers import Linear
from beamstar.neural.fast.positions import Float32s
from beamstar.neural.fast.stacks import Dense
from beamstar.neural.fast.weights.store import Weights
from beamstar.speech.audio import SAMPLE_RATE, Samples
from beamstar.speech.transducer.description import Parakeet, TransducerHead
from beamstar.speech.transducer.features import LogMel

_SAMPLES_PER_PASS = 30 * SAMPLE_RATE
"""Short recordings share a pass over the weights. More rows make the products no faster."""
_SLOPES = np.array([0.5, 0.5, 1, 0.5], np.float32)[:, None, None]
"""Three gates are sigmoids. NumPy computes `(1 + tanh(x / 2)) / 2` many times as fast as SciPy."""


class AudioEncoder:
    """From samples to a row for each frame."""

    def __init__(
        self, model: Parakeet, log_mel: LogMel, weights: Weights, threads: int, bfloat16: bool
    ) -> None:
        self.frame_seconds = (log_mel.hop << len(model.encoder.halvings)) / SAMPLE_RATE
        self._log_mel, self._lock = log_mel, threading.Lock()
        self._encoder = ConformerEncoder(model.encoder, model.output, weights, threads, bfloat16)

    def __call__(self, recordings: Sequence[Samples]) -> list[Float32s]:
        encoded = []
        for batch in _batches(recordings):
            features = [self._log_mel(samples) for samples in batch]
            with self._lock:
                encoded += self._encoder.run(features)
        return encoded


def _batches(recordings: Sequence[Samples]) -> Iterator[list[Samples]]:
    batch = list[Samples]()
    for samples in recordings:
        if batch and sum(map(len, batch)) + len(samples) > _SAMPLES_PER_PASS:
            yield batch
            batch = []
        batch.append(samples)
    if batch:
        yield batch


class TransducerNetwork:
    """The prediction network and the joint network.

    A prediction is what the first makes of some tokens: [1 + 2 × layers, width], which holds its
    output, and each layer's hidden state and cell.
    """

    def __init__(self, head: TransducerHead, blank: int, weights: Weights, threads: int) -> None:
        self.blank, self.vocab_size = blank, head.embedding.shape[0]
        self.durations, self.max_symbols = head.durations, head.max_symbols
        self._embedding, self._lock = weights.embedding(head.embedding), threading.Lock()
        self._layers = [_Gates(*layers, weights, threads) for layers in head.lstm]
        self._projection = Dense(head.projection, IDENTITY, weights, threads)
        self._joint = Dense(head.joint, IDENTITY, weights, threads)
        self.no_prediction = np.zeros((1 + 2 * len(head.lstm), head.joint.inputs), np.float32)
        """A text's first prediction is made from this and the blank."""

    def predict(self, before: Sequence[Float32s], tokens: Sequence[int]) -> Float32s:
        """Each prediction after one more token."""
        after, x = np.stack(before), self._embedding.rows(np.asarray(tokens))
        with self._lock:
            for layer, gates in enumerate(self._layers):
                hidden, cell = after[:, 2 * layer + 1], after[:, 2 * layer + 2]
                admit, forget, new, emit = gates(x, hidden)
                cell[:] = forget * cell + admit * new
                hidden[:] = x = emit * np.tanh(cell)
            after[:, 0] = self._projection(x)
        return after

    def joint(self, frames: Float32s, outputs: Float32s) -> Float32s:
        """The logits of the tokens and the durations, for pairs of a frame and an output."""
        with self._lock:
            return self._joint(np.maximum(frames + outputs, 0))


class _Gates:
    """An LSTM layer's four gates, as [gates, rows, width]."""

    def __init__(self, of_input: Linear, of_state: Linear, weights: Weights, threads: int) -> None:
        self._pass, rows = Pass(weights, threads), Variable()
        self._x, self._hidden = (Activations(Variable(), rows, of_input.inputs) for _ in range(2))
        self._out = Activations(Variable(), rows, of_input.outputs)
        self._pass.matmul(self._pass.stage(self._x), of_input, self._out)
        self._pass.matmul(self._pass.stage(self._hidden), of_state, self._out, mode=ADD)

    def __call__(self, x: Float32s, hidden: Float32s) -> Float32s:
        out = np.empty((len(x), self._out.width), np.float32)
        self._out.rows.set(len(x))
        for activations, array in ((self._x, x), (self._hidden, hidden), (self._out, out)):
            activations.address.set(np.ascontiguousarray(array))
        self._pass.graph.need_rows(len(x))
        self._pass.graph.run()
        gates = out.reshape(len(x), 4, -1).swapaxes(0, 1)
        return np.tanh(gates * _SLOPES) * _SLOPES + (1 - _SLOPES)
