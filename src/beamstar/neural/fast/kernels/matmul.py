"""A linear layer: the matrix product, with its bias, activation and residual in the same pass.

It takes two operations. `stage` copies the input rows into tiles, as the microkernel reads them,
and for int8 rounds them to bytes. `matmul` multiplies each tile by each panel of weights.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from beamstar._support.jit import lean
from beamstar.neural.fast.kernels.microkernel import INT8, PANEL, TILE_ROWS, UNROLL, tile
from beamstar.neural.fast.kernels.simd import (
    FLOAT_POINTER,
    INT,
    LANES,
    Count,
    FloatPointer,
    Vector,
    absolute,
    advance,
    emit_load,
    emit_store,
    exp,
    fma,
    largest,
    llvm_function,
    load,
    maximum,
    minimum,
    share,
    softcap,
    store,
    store_bytes,
)

IDENTITY, RELU, GELU, GELU_TANH, SILU, SOFTCAP = range(6)
REPLACE, ADD, MULTIPLY = range(3)

# Both were chosen by timing the products of t5-small and GPT-2, at 4 to 1,500 rows.
_BLOCK_WORDS = 64 << 10
"""Rows are taken in blocks of about this size, which stay in the second-level cache."""
_LOOK_AHEAD_WORDS = 2 << 10
"""How far ahead a single tile fetches weights."""


class Stage(NamedTuple):
    """Lay out `x`, [rows, width], for `MatMul`. Needs `2 * width` floats of scratch."""

    rows: Count
    x: FloatPointer
    width: int
    int8: int
    staged: FloatPointer
    ranges: FloatPointer  # [rows, 2], for int8: a row is about `scale * level + lowest`


class MatMul(NamedTuple):
    """Replace `out` with `activation(x @ weight.T + bias)`, or add or multiply that in."""

    rows: Count
    staged: FloatPointer
    ranges: FloatPointer
    steps: int  # the words in a staged row
    format: int
    panels: FloatPointer
    panel_words: int
    terms: FloatPointer  # [3, padded width]: the bias; for int8, the scale and the weights' sum
    activation: int
    cap: float  # of SOFTCAP
    out: FloatPointer
    width: int
    mode: int


@lean
def hadamard(row: FloatPointer, width: int) -> None:
    """Turn a row into a Hadamard basis, where a few huge inputs no longer set everyone's scale.

    Weights are turned alike, so products stay the same (Ashkboos et al. 2024). The transform mixes
    entries 16 apart, so it needs no shuffle on any processor.
    """
    gap = 16
    while width & (2 * gap - 1) == 0:
        for pair in range(0, width // 2, LANES):
            at = pair + (pair & -gap)
            a, b = load(row, at), load(row, at + gap)
            store(row, at, (a + b) * 0.5**0.5)
            store(row, at + gap, (a - b) * 0.5**0.5)
        gap *= 2


@lean
def _quantize(x: FloatPointer, width: int, levels: FloatPointer, range_: FloatPointer) -> None:
    """A row as unsigned bytes, on a scale of its own."""
    turned = advance(levels, width)
    for at in range(0, width, LANES):
        store(turned, at, load(x, at))
    hadamard(turned, width)
    high = low = load(turned, 0)
    for at in range(0, width, LANES):
        high, low = maximum(high, load(turned, at)), minimum(low, load(turned, at))
    depth = largest(0 - low)
    scale = max((largest(high) + depth) / np.float32(255), np.float32(1e-30))
    zero = np.rint(depth / scale)  # Zero is a level, so that the many small inputs are unbiased.
    range_[0], range_[1] = scale, -zero * scale
    inverse, offset = np.float32(1) / scale, np.float32(zero + 0.5)
    for at in range(0, width, LANES):
        store_bytes(levels, at, minimum(maximum(load(turned, at) * inverse + offset, 0), 255))


@llvm_function(types.void, FLOAT_POINTER, FLOAT_POINTER)
def _copy_turn(builder: ir.IRBuilder, source: ir.Value, target: ir.Value) -> None:
    emit_store(builder, target, 0, emit_load(builder, source, 0, ir.VectorType(INT, UNROLL)))


@lean
def stage(op: Stage, part: int, parts: int, scratch: FloatPointer) -> None:
    """One part of the tiles."""
    steps = op.width // 4 if op.int8 else op.width
    tiles = -(-op.rows // TILE_ROWS)
    for index in range(*share(tiles, part, parts)):
        first, stop = share(op.rows, index, tiles)
        for row in range(first, stop):
            words = advance(op.x, row * op.width)
            if op.int8:
                _quantize(words, op.width, scratch, advance(op.ranges, 2 * row))
                words = scratch
            target = advance(op.staged, first * steps + (row - first) * UNROLL)
            for step in range(0, steps, UNROLL):
                _copy_turn(advance(words, step), advance(target, step * (stop - first)))


@lean
def _activate(x: Vector, activation: int, cap: float) -> Vector:
    if activation == RELU:
        return maximum(0, x)
    if activation == SOFTCAP:
        return softcap(x, cap)
    if activation == GELU:  # erfc by Abramowitz and Stegun 7.1.26, within 1.5e-7
        size = absolute(x)
        t = 1 / fma(size, 0.3275911 / 2**0.5, 1)
        series = fma(fma(t, 1.061405429, -1.453152027), t, 1.421413741)
        series = fma(fma(series, t, -0.284496736), t, 0.254829592) * t
        return maximum(0, x) - 0.5 * size * series * exp(x * x * -0.5)
    gate = x
    if activation == GELU_TANH:  # (1 + tanh u) / 2 is the sigmoid of 2u.
        gate = x * fma(x * x, 1.5957691216057308 * 0.044715, 1.5957691216057308)
    return x / (1 + exp(0 - gate))


@lean
def _epilogue(op: MatMul, sums: FloatPointer, first: int, rows: int, column: int) -> None:
    """Turn one tile's sums into outputs."""
    padded, terms = -(-op.width // PANEL) * PANEL, advance(op.terms, column)
    left_bias, right_bias = load(terms, 0), load(terms, LANES)
    if op.format == INT8:
        for row in range(rows):
            scale, lowest = op.ranges[2 * (first + row)], op.ranges[2 * (first + row) + 1]
            for half in (0, LANES):
                y = load(sums, row * PANEL + half) * load(terms, padded + half) * scale
                store(sums, row * PANEL + half, fma(load(terms, 2 * padded + half), lowest, y))
    for at in range(0, rows * PANEL, PANEL):
        store(sums, at, load(sums, at) + left_bias)
        store(sums, at + LANES, load(sums, at + LANES) + right_bias)
    if op.activation != IDENTITY:
        for at in range(0, rows * PANEL, LANES):
            store(sums, at, _activate(load(sums, at), op.activation, op.cap))
    for row in range(rows):
        out = advance(op.out, (first + row) * op.width + column)
        if column + PANEL > op.width:
            _write_ragged(advance(sums, row * PANEL), out, op.width - column, op.mode)
            continue
        left, right = load(sums, row * PANEL), load(sums, row * PANEL + LANES)
        if op.mode == ADD:
            left, right = load(out, 0) + left, load(out, LANES) + right
        elif op.mode == MULTIPLY:
            left, right = load(out, 0) * left, load(out, LANES) * right
        store(out, 0, left)
        store(out, LANES, right)


@lean
def _write_ragged(values: FloatPointer, out: FloatPointer, count: int, mode: int) -> None:
    for at in range(count):
        if mode == REPLACE:
            out[at] = values[at]
        else:
            out[at] = out[at] + values[at] if mode == ADD else out[at] * values[at]


@lean
def matmul(op: MatMul, part: int, parts: int, sums: FloatPointer) -> None:
    """One part of the pairs of a block of rows and a panel."""
    tiles, panels, turns = -(-op.rows // TILE_ROWS), -(-op.width // PANEL), op.steps // UNROLL
    blocks = -(-tiles // max(_BLOCK_WORDS // (op.steps * TILE_ROWS), 4))
    for pair in range(*share(blocks * panels, part, parts)):
        block, panel = divmod(pair, panels)
        low, high = share(tiles, block, blocks)
        weights = advance(op.panels, panel * op.panel_words)
        # While the tiles work on this panel, each fetches its share of the next.
        ahead = advance(weights, _LOOK_AHEAD_WORDS if high - low == 1 else op.panel_words)
        stride = op.panel_words // ((high - low) * turns)
        for index in range(low, high):
            first, stop = share(op.rows, index, tiles)
            inputs = advance(op.staged, first * op.steps)
            tile(op.format, stop - first, inputs, weights, turns, ahead, stride, sums)
            ahead = advance(ahead, stride * turns)
            _epilogue(op, sums, first, stop - first, panel * PANEL)
