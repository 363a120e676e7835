"""A linear layer: the matrix product, with its bias, activation and residual in the same pass."""

from typing import Any, TypeAlias

import numpy as np
from numba import prange
from numpy.typing import NDArray

from beamstar._support.jit import as_int, kernel, lean
from beamstar.neural.fast.kernels.microkernel import INT8, PANEL, ROWS, UNROLL, tile
from beamstar.neural.fast.kernels.simd import LANES, absolute, exp, fma, larger, load, peak, store

Float32s: TypeAlias = NDArray[np.float32]

IDENTITY, RELU, GELU, GELU_TANH, SILU = range(5)
REPLACE, ADD, MULTIPLY = range(3)

_BLOCK_BYTES = 512 << 10
"""Rows are taken in blocks of about this size, which stay in the second-level cache."""
_LOOK_AHEAD = 8 << 10


@lean
def _activate(x: Any, activation: int) -> Any:
    if activation == IDENTITY:
        return x
    if activation == RELU:
        return larger(0, x)
    if activation == GELU:  # erfc by Abramowitz and Stegun 7.1.26, within 1.5e-7
        size = absolute(x)
        t = 1 / fma(size, 0.3275911 / 2**0.5, 1)
        series = fma(fma(t, 1.061405429, -1.453152027), t, 1.421413741)
        series = fma(fma(series, t, -0.284496736), t, 0.254829592) * t
        return larger(0, x) - 0.5 * size * series * exp(x * x * -0.5)
    gate = x
    if activation == GELU_TANH:  # (1 + tanh u) / 2 is the sigmoid of 2u.
        gate = x * fma(x * x, 1.5957691216057308 * 0.044715, 1.5957691216057308)
    return x / (1 + exp(0 - gate))


@kernel
def spread(x: Float32s) -> Float32s:
    """The rows in a Hadamard basis, in which a few huge inputs no longer set everyone's scale.

    Weights are turned alike, so products stay the same (Ashkboos et al. 2024). The transform mixes
    entries 16 apart, so it needs no shuffle on any processor.
    """
    turned, width = x.copy(), x.shape[1]
    for start in range(0, x.size, width):
        gap = 16
        while width % (2 * gap) == 0:
            for block in range(start, start + width, 2 * gap):
                for at in range(block, block + gap, LANES):
                    a, b = load(turned, at), load(turned, at + gap)
                    store(turned, at, (a + b) * 0.5**0.5)
                    store(turned, at + gap, (a - b) * 0.5**0.5)
            gap *= 2
    return turned


@lean
def _quantize(x: Float32s, row: int, levels: NDArray[np.uint8], ranges: Float32s) -> None:
    """A row as bytes, on a scale of its own: x is about `ranges[row] @ (level, 1)`."""
    start = row * x.shape[1]
    high, low = load(x, start), 0 - load(x, start)
    for at in range(start, start + x.shape[1], LANES):
        high, low = larger(high, load(x, at)), larger(low, 0 - load(x, at))
    scale = max((peak(high) + peak(low)) / np.float32(255), np.float32(1e-30))
    zero = np.rint(
        peak(low) / scale
    )  # Zero is a level, so that the many small inputs are unbiased.
    ranges[row, 0], ranges[row, 1] = scale, -zero * scale
    inverse, offset, line = np.float32(1) / scale, np.float32(zero + 0.5), x[row]
    for i in range(len(line)):
        levels[i] = min(max(np.int32(line[i] * inverse + offset), np.int32(0)), np.int32(255))


@kernel
def _stage(x: Float32s, form: int) -> tuple[Float32s, Float32s]:
    """The rows in tiles, as `tile` reads them, and each row's int8 range."""
    rows, steps = len(x), x.shape[1] // 4 if form == INT8 else x.shape[1]
    staged, ranges = np.empty((rows, steps), np.float32), np.empty((rows, 2), np.float32)
    levels = np.empty(x.shape[1], np.uint8)
    tiles = -(-rows // ROWS)
    if form == INT8:
        x = spread(x)
    for index in range(tiles):
        first, stop = index * rows // tiles, (index + 1) * rows // tiles
        # A complex128 is `UNROLL` words, moved at once.
        target = staged[first:stop].reshape(-1).view(np.complex128)
        for row in range(first, stop):
            if form == INT8:
                _quantize(x, row, levels, ranges)
            turns = levels.view(np.complex128) if form == INT8 else x[row].view(np.complex128)
            for turn in range(len(turns)):
                target[np.uint64(turn * (stop - first) + row - first)] = turns[turn]
    return staged, ranges


@kernel
def _columns(
    inputs: tuple[Float32s, Float32s], layer: Any, out: Float32s, mode: int, part: int, parts: int
) -> None:
    """One thread's share of the panels, for all rows."""
    (staged, ranges), (form, panels, terms, activation) = inputs, layer
    rows, steps = staged.shape
    width, padded = out.shape[1], terms.shape[1]
    tiles, turns, panel_bytes = -(-rows // ROWS), steps // UNROLL, 4 * panels.shape[1]
    blocks = -(-tiles // max(_BLOCK_BYTES // (4 * steps * ROWS), 4))
    sums = np.empty((ROWS, PANEL), np.float32)
    for block in range(blocks):
        low, high = block * tiles // blocks, (block + 1) * tiles // blocks
        stride = panel_bytes // (high - low) // turns
        for panel in range(part * len(panels) // parts, (part + 1) * len(panels) // parts):
            weights = np.int64(panels.ctypes.data) + panel * panel_bytes
            # While the tiles work on this panel, each fetches its share of the next.
            ahead = weights + (_LOOK_AHEAD if high - low == 1 else panel_bytes)
            for index in range(low, high):
                first, stop = index * rows // tiles, (index + 1) * rows // tiles
                source = np.int64(staged.ctypes.data) + 4 * first * steps
                tile(form, stop - first, source, weights, turns, ahead, stride, sums.ctypes.data)
                ahead += stride * turns
                for cell in range(0, (stop - first) * PANEL, LANES):
                    row, column = first + cell // PANEL, panel * PANEL + cell % PANEL
                    y = load(sums, cell)
                    if form == INT8:
                        y = y * load(terms, padded + column) * ranges[row, 0]
                        y = fma(load(terms, 2 * padded + column), ranges[row, 1], y)
                    y = _activate(y + load(terms, column), activation)
                    at = row * width + column
                    if column + LANES > width:  # Only a vocabulary is ragged, and it replaces.
                        store(sums, 0, y)
                        for lane in range(width - column):
                            out[row, column + lane] = sums[0, lane]
                    elif mode == REPLACE:
                        store(out, at, y)
                    else:
                        store(out, at, load(out, at) + y if mode == ADD else load(out, at) * y)


@kernel
def product(
    x: Float32s, form: int, panels: Any, terms: Float32s, activation: int, out: Float32s, mode: int
) -> None:
    """Replace `out` with the layer's output, or add or multiply it in."""
    layer = (form, panels, terms, activation)
    _columns(_stage(x, form), layer, out, mode, as_int(0), as_int(1))


def _shared_product(
    x: Float32s, form: int, panels: Any, terms: Float32s, activation: int, out: Float32s, mode: int,
    threads: int,
) -> None:  # fmt: skip
    staged, ranges = _stage(x, form)
    for part in prange(threads):
        layer = (form, panels, terms, activation)
        _columns((staged, ranges), layer, out, mode, as_int(part), threads)


shared_product = kernel(_shared_product, parallel=True)
