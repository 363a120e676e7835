"""A conformer's forward pass, written out as graphs of operations."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.fast.families.fast_conformer import (
    Conformer,
    ConformerBlock,
    ConvolutionModule,
    Filters,
    Halving,
)
from beamstar.neural.fast.forward import ELEMENT_WORK, Activations, Pass
from beamstar.neural.fast.graph import Variable, aligned
from beamstar.neural.fast.kernels import conformer, encoder_attention, matmul
from beamstar.neural.fast.kernels.microkernel import PANEL
from beamstar.neural.fast.layers import FeedForward, Linear
from beamstar.neural.fast.positions import Float32s
from beamstar.neural.fast.stacks import Dense
from beamstar.neural.fast.weights.store import Weights

_BATCH_NORM_EPSILON = 1e-5
_ATTENTION_WORK = 600
"""For each element of a query, at a typical number of keys."""


class ConformerEncoder:
    """From log-mel features to the outputs of `head`, a linear layer over the last hidden state."""

    def __init__(
        self, model: Conformer, head: Linear, weights: Weights, threads: int, bfloat16: bool
    ) -> None:
        self._model, self._halvings = model, []
        for index, halving in enumerate(model.halvings):
            self._halvings.append(_HalvingPass(halving, model.bins >> index, weights, threads))
        self._projection = Dense(model.projection, matmul.IDENTITY, weights, threads, exact=True)
        self._positions = _Positions(model, weights, threads)
        self._pass, self._spans = Pass(weights, threads, bfloat16), Variable()
        self._x = x = Activations(Variable(), Variable(), model.width)
        for block, positions in zip(model.blocks, self._positions.tables, strict=True):
            self._feed_forward(block.first_feed_forward)
            self._attend(block, positions)
            self._convolve(block.convolution)
            self._feed_forward(block.last_feed_forward)
            self._pass.normalize(x, block.norm, x)
        self._out = Activations(Variable(), x.rows, head.outputs)
        self._pass.matmul(self._pass.stage(x, exact=True), head, self._out)

    def run(self, features: Sequence[Float32s]) -> list[Float32s]:
        """Each input is [frames, bins]. They share one pass, and none changes another's output."""
        embedded = [self._subsample(each) for each in features]
        x, lengths = np.concatenate(embedded), np.array([len(each) for each in embedded])
        starts, longest = np.repeat(lengths.cumsum() - lengths, lengths), int(lengths.max())
        places = np.arange(len(x)) - starts
        self._spans.set(np.stack([starts, np.repeat(lengths, lengths), places], axis=1))
        self._positions.reach(longest)
        graph, head_dim = self._pass.graph, self._model.blocks[0].attention.head_dim
        graph.need_scratch(
            encoder_attention.scratch_words(longest, head_dim)
            + conformer.relative_scratch_words(longest, head_dim)
        )
        out, residual = aligned((len(x), self._out.width), np.float32), aligned(x.shape, np.float32)
        np.multiply(x, np.float32(self._model.input_scale), out=residual)
        self._x.rows.set(len(x))
        self._x.address.set(residual)
        self._out.address.set(out)
        graph.need_rows(len(x))
        graph.run()
        return np.split(out, lengths.cumsum()[:-1])

    def _subsample(self, x: Float32s) -> Float32s:
        for halving in self._halvings:
            x = halving(x)
        return self._projection(x)

    def _feed_forward(self, layer: FeedForward) -> None:
        forward, x = self._pass, self._x
        staged = forward.stage(forward.normalize(x, layer.norm, "normed"))
        hidden = forward.matmul(staged, layer.up, "hidden", activation=matmul.SILU)
        forward.matmul(forward.stage(hidden), layer.down, x, mode=matmul.ADD)

    def _attend(self, block: ConformerBlock, positions: Variable) -> None:
        forward, x, attention = self._pass, self._x, block.attention
        staged = forward.stage(forward.normalize(x, attention.norm, "normed"))
        qkv = forward.matmul(staged, attention.projection, "hidden")
        mixed = forward.buffer("normed", x.rows, x.width)
        operation = encoder_attention.EncoderAttend(
            rows=x.rows,
            qkv=qkv.address,
            spans=self._spans,
            n_heads=attention.n_heads,
            head_dim=attention.head_dim,
            scale=attention.scale,
            bias=0,
            reach=0,
            out=mixed.address,
            query_biases=np.stack([*map(forward.weights.floats, block.query_biases)], axis=1),
            positions=positions,
            farthest=self._positions.farthest,
        )
        forward.graph.add(operation, x.width * _ATTENTION_WORK)
        forward.matmul(forward.stage(mixed), attention.out, x, mode=matmul.ADD)

    def _convolve(self, module: ConvolutionModule) -> None:
        forward, x = self._pass, self._x
        staged = forward.stage(forward.normalize(x, module.norm, "normed"))
        gated = forward.matmul(staged, module.gate, "hidden", activation=matmul.SIGMOID)
        forward.matmul(staged, module.up, gated, mode=matmul.MULTIPLY)
        filtered = forward.buffer("normed", x.rows, x.width)
        _filter(forward, module.filters, gated, self._spans, filtered, conformer.SILU)
        forward.matmul(forward.stage(filtered), module.out, x, mode=matmul.ADD)


class _HalvingPass:
    """From [frames, bins × channels] to half as many frames and bins."""

    def __init__(self, halving: Halving, bins: int, weights: Weights, threads: int) -> None:
        self._pass = forward = Pass(weights, threads)
        self._spans, self._cells, self._bins = Variable(), Variable(), bins // 2
        channels, layer = halving.filters.kernel.shape[0], halving.pointwise
        self._x = Activations(Variable(), Variable(), bins * (channels if layer else 1))
        self._out = out = Activations(Variable(), self._x.rows, self._bins * channels)
        activation = conformer.NO_ACTIVATION if layer else conformer.RELU
        _filter(
            forward, halving.filters, self._x, self._spans, out, activation, bins=bins, stride=2
        )
        if layer:
            cells = Activations(out.address, self._cells, channels)
            forward.matmul(forward.stage(cells, exact=True), layer, cells, activation=matmul.RELU)

    def __call__(self, x: Float32s) -> Float32s:
        centres = np.arange(0, len(x), 2)
        out = aligned((len(centres), self._out.width), np.float32)
        self._spans.set(np.stack(np.broadcast_arrays(0, len(x), centres), axis=1))
        self._x.rows.set(len(out))
        self._cells.set(len(out) * self._bins)
        self._x.address.set(x)
        self._out.address.set(out)
        self._pass.graph.need_rows(self._cells.value)
        self._pass.graph.run()
        self._x.address.set(0)  # These are the largest arrays of all, and need not be kept.
        self._out.address.set(0)
        return out


def _filter(
    forward: Pass,
    filters: Filters,
    x: Activations,
    spans: Variable,
    out: Activations,
    activation: int,
    *,
    bins: int = 1,
    stride: int = 1,
) -> None:
    """Append a depthwise convolution, with its batch norm folded into its weights."""
    floats, (channels, _, frame_taps, *_) = forward.weights.floats, filters.kernel.shape
    kernel = floats(filters.kernel).reshape(channels, -1).T
    bias = floats(filters.bias) if filters.bias else np.zeros(channels, np.float32)
    if filters.batch_norm:
        gain, offset, mean, variance = map(floats, filters.batch_norm)
        scale = gain / np.sqrt(variance + np.float32(_BATCH_NORM_EPSILON))
        kernel, bias = kernel * scale, (bias - mean) * scale + offset
    operation = conformer.Depthwise(
        rows=out.rows,
        x=x.address,
        spans=spans,
        bins=bins,
        channels=channels,
        shared=x.width == bins,
        kernel=np.ascontiguousarray(kernel),
        bias=bias,
        frame_taps=frame_taps,
        bin_taps=len(kernel) // frame_taps,
        stride=stride,
        activation=activation,
        out=out.address,
    )
    forward.graph.add(operation, out.width * len(kernel) * ELEMENT_WORK // 3)


class _Positions:
    """Each layer's keys for the distances between frames.

    They do not depend on the audio, so each distance is projected once, when an input first has it.
    """

    def __init__(self, model: Conformer, weights: Weights, threads: int) -> None:
        self.tables, self.farthest = [Variable() for _ in model.blocks], Variable()
        self._width, self._n_heads = model.width, model.blocks[0].attention.n_heads
        self._pass, self._x = (
            Pass(weights, threads),
            Activations(Variable(), Variable(), self._width),
        )
        self._outs = [self._x._replace(address=Variable()) for _ in model.blocks]
        staged = self._pass.stage(self._x)
        for block, out in zip(model.blocks, self._outs, strict=True):
            self._pass.matmul(staged, block.position_projection, out)

    def reach(self, frames: int) -> None:
        """Cover an input of this many frames, whose keys are padded to whole panels."""
        old, new = self.farthest.value, -(-frames // PANEL) * PANEL
        if new <= old:
            return
        distances = np.r_[new:old:-1, -old:-new:-1]
        self._x.rows.set(len(distances))
        self._x.address.set(_sinusoids(distances, self._width))
        projected = np.empty((len(self._outs), len(distances), self._width), np.float32)
        for out, rows in zip(self._outs, projected, strict=True):
            out.address.set(rows)
        self._pass.graph.need_rows(len(distances))
        self._pass.graph.run()
        head_dim, added = self._width // self._n_heads, (new - old) // PANEL
        tables = aligned(
            (len(projected), self._n_heads, 2 * new // PANEL, head_dim, PANEL), np.float32
        )
        for table, rows, variable in zip(tables, projected, self.tables, strict=True):
            panels = rows.reshape(-1, PANEL, self._n_heads, head_dim).transpose(2, 0, 3, 1)
            table[:, :added], table[:, -added:] = panels[:, :added], panels[:, added:]
            if variable.array is not None:
                table[:, added:-added] = variable.array
        for table, variable, out in zip(tables, self.tables, self._outs, strict=True):
            variable.set(table)
            out.address.set(0)
        self.farthest.set(new)


def _sinusoids(distances: NDArray[np.int64], width: int) -> Float32s:
    """Sines and cosines in turn. As in training, the angles are rounded to float32."""
    frequencies = (1e4 ** (-np.arange(0, width, 2) / width)).astype(np.float32)
    angles = distances.astype(np.float32)[:, None] * frequencies
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(distances), width)
