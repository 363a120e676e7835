"""A linear layer: the matrix product, with its bias, activation and residual in the same pass.

It takes two operations. `stage` copies the input rows into tiles, as the microkernel reads them,
and may round them to bytes or to bfloat16. `matmul` multiplies each tile by each panel of weights.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from beamstar._support.intrinsics import trailing_zeros
from beamstar._support.jit import lean
from beamstar.neural.fast.kernels.bfloat16 import HAS_PAIRS, round_eight
from beamstar.neural.fast.kernels.int8 import (
    UNROLL_INPUTS,
    UNROLL_WORDS,
    padded,
    quantize_activations,
)
from beamstar.neural.fast.kernels.microkernel import (
    FLOAT_UNROLL,
    INT8,
    LINE,
    PAIRED,
    PANEL,
    TILE_ROWS,
    pair_panel,
    sparse_tile,
    tile,
)
from beamstar.neural.fast.kernels.simd import (
    FLOAT_POINTER,
    FLOATS,
    INT,
    LANES,
    LONG,
    VECTOR,
    Count,
    FloatPointer,
    Vector,
    absolute,
    advance,
    emit_load,
    emit_store,
    exp,
    fma,
    llvm_function,
    load,
    maximum,
    prefetch_to_write,
    share,
    softcap,
    splat,
    store,
)

IDENTITY, RELU, GELU, GELU_TANH, SILU, SOFTCAP, SIGMOID = range(7)
REPLACE, ADD, MULTIPLY = range(3)
DENSE, SPARSE, BYTES, PAIRS = range(4)
"""How rows are staged. SPARSE leaves zeros out: after ReLU, nine in ten of T5's are zero.
PAIRS is bfloat16, to which `matmul` then rounds the weights too."""

# These were chosen by timing the products of t5-small and GPT-2, at 4 to 1,500 rows.
_BLOCK_WORDS = 64 << 10
"""Rows are taken in blocks of about this size, which stay in the second-level cache."""
_LOOK_AHEAD_WORDS = 256
"""How far ahead a single tile fetches weights, in each plane."""
_SPARSE_SHARE = 8
"""The factor by which a sparse row is assumed to be smaller than the space reserved for it."""


def staged_words(layout: int, width: int) -> int:
    """The number of 32-bit words that a staged row needs."""
    if layout == BYTES:
        return padded(width) // UNROLL_INPUTS * UNROLL_WORDS
    if layout == PAIRS:
        return width // 2
    return 2 * width + LANES if layout == SPARSE else width


def scratch_words(layout: int, width: int) -> int:
    """What `stage` and `matmul` need: a padded row, or a tile's sums and a PAIRED panel."""
    return (TILE_ROWS + width // 2) * PANEL if layout == PAIRS else padded(width)


class Stage(NamedTuple):
    """Lay out `x`, [rows, width], for `MatMul`."""

    rows: Count
    x: FloatPointer
    width: int
    layout: int
    row_words: int
    staged: FloatPointer
    scales: FloatPointer  # of each row, for int8


class MatMul(NamedTuple):
    """Replace `out` with `activation(x @ weight.T + bias)`, or add or multiply that in."""

    rows: Count
    staged: FloatPointer
    scales: FloatPointer
    layout: int
    row_words: int
    format: int
    panels: FloatPointer
    panel_words: int  # in each plane
    plane_words: int
    terms: FloatPointer  # [panels, 2, PANEL]: the bias, and for int8 the scale
    activation: int
    cap: float  # of SOFTCAP
    out: FloatPointer
    width: int
    mode: int


@llvm_function(types.void, FLOAT_POINTER, FLOAT_POINTER)
def _copy_unrolled(builder: ir.IRBuilder, source: ir.Value, target: ir.Value) -> None:
    emit_store(builder, target, 0, emit_load(builder, source, 0, ir.VectorType(INT, FLOAT_UNROLL)))


@lean
def _tile_rows(index: int, least: int, extra: int) -> tuple[int, int]:
    """A tile's first row and its number of rows, if the first `extra` tiles have one row more."""
    return index * least + min(index, extra), least + (index < extra)


@llvm_function(types.uint64, VECTOR)
def _nonzero_lanes(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """A bit for each lane that is not zero."""
    lanes = builder.fcmp_unordered("!=", x, FLOATS(None))
    return builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), LONG)


@llvm_function(types.void, FLOAT_POINTER, types.int64, types.int32)
def _store_int(builder: ir.IRBuilder, words: ir.Value, index: ir.Value, number: ir.Value) -> None:
    emit_store(builder, words, index, number)


@lean
def _stage_sparse(x: FloatPointer, rows: int, width: int, out: FloatPointer) -> None:
    """One tile, in the form that `sparse_tile` describes."""
    entries = 0
    for at in range(0, width, LANES):
        lanes = _nonzero_lanes(load(x, at))
        for row in range(1, rows):
            lanes |= _nonzero_lanes(load(x, row * width + at))
        while lanes:
            step, entry = at + np.int64(trailing_zeros(lanes)), 1 + entries * (rows + 1)
            _store_int(out, entry, step)
            for row in range(rows):
                out[entry + 1 + row] = x[row * width + step]
            lanes, entries = lanes & (lanes - np.uint64(1)), entries + 1
    _store_int(out, 0, entries)


@lean
def stage(op: Stage, part: int, parts: int, scratch: FloatPointer) -> None:
    """One part of the tiles."""
    tiles = -(-op.rows // TILE_ROWS)
    for index in range(*share(tiles, part, parts)):
        first, rows = _tile_rows(index, op.rows // tiles, op.rows % tiles)
        x, out = advance(op.x, first * op.width), advance(op.staged, first * op.row_words)
        if op.layout == SPARSE:
            _stage_sparse(x, rows, op.width, out)
        elif op.layout == BYTES:
            for row in range(rows):
                source, target = advance(x, row * op.width), advance(out, row * UNROLL_WORDS)
                scale = quantize_activations(source, op.width, target, rows * UNROLL_WORDS, scratch)
                op.scales[first + row] = scale
        elif HAS_PAIRS and op.layout == PAIRS:
            for at in range(0, op.row_words, FLOAT_UNROLL):
                for row in range(rows):
                    target = advance(out, at * rows + row * FLOAT_UNROLL)
                    round_eight(advance(x, row * op.width + 2 * at), target)
        else:
            for at in range(0, op.width, FLOAT_UNROLL):
                for row in range(rows):
                    target = advance(out, at * rows + row * FLOAT_UNROLL)
                    _copy_unrolled(advance(x, row * op.width + at), target)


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
    return (splat(1) if activation == SIGMOID else x) / (1 + exp(0 - gate))


@lean
def _epilogue(op: MatMul, sums: FloatPointer, first: int, rows: int, column: int) -> None:
    """Turn one tile's sums into outputs."""
    terms = advance(op.terms, 2 * column)
    left_bias, right_bias = load(terms, 0), load(terms, LANES)
    left_scale, right_scale = load(terms, PANEL), load(terms, PANEL + LANES)
    for row in range(rows):
        left, right = load(sums, row * PANEL), load(sums, row * PANEL + LANES)
        if op.format == INT8:
            scale = op.scales[first + row]
            left, right = left * left_scale * scale, right * right_scale * scale
        left, right = left + left_bias, right + right_bias
        if op.activation != IDENTITY:
            left = _activate(left, op.activation, op.cap)
            right = _activate(right, op.activation, op.cap)
        out = advance(op.out, (first + row) * op.width + column)
        if column + PANEL > op.width:
            store(sums, 0, left)
            store(sums, LANES, right)
            _write_ragged(sums, out, op.width - column, op.mode)
            continue
        if op.mode == ADD:
            left, right = load(out, 0) + left, load(out, LANES) + right
        elif op.mode == MULTIPLY:
            left, right = load(out, 0) * left, load(out, LANES) * right
        store(out, 0, left)
        store(out, LANES, right)


@lean
def _fetch_outputs(op: MatMul, first: int, rows: int, column: int) -> None:
    """A tile's outputs lie a row apart, which is too many streams for the hardware prefetcher."""
    for row in range(first, first + rows):
        for at in range(LINE - 1, PANEL, LINE):
            prefetch_to_write(op.out, row * op.width + column + at)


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
    tiles, panels = -(-op.rows // TILE_ROWS), -(-op.width // PANEL)
    iterations = op.row_words // (UNROLL_WORDS if op.layout == BYTES else FLOAT_UNROLL)
    read_words = op.row_words // _SPARSE_SHARE if op.layout == SPARSE else op.row_words
    blocks = -(-tiles // max(_BLOCK_WORDS // (read_words * TILE_ROWS), 4))
    pair, last_pair = share(blocks * panels, part, parts)
    while pair < last_pair:  # Divisions are slow, so they are kept out of the loops below.
        block, first_panel = divmod(pair, panels)
        low, high = share(tiles, block, blocks)
        least_rows, extra_rows = divmod(op.rows, tiles)
        stride = op.panel_words // ((high - low) * iterations)
        for panel in range(first_panel, min(panels, first_panel + last_pair - pair)):
            weights = advance(op.panels, panel * op.panel_words)
            # While the tiles work on this panel, each fetches its share of the next.
            ahead = advance(weights, _LOOK_AHEAD_WORDS if high - low == 1 else op.panel_words)
            format = op.format
            if HAS_PAIRS and op.layout == PAIRS:
                paired = advance(sums, TILE_ROWS * PANEL)
                pair_panel(format, weights, op.plane_words, 2 * op.row_words, paired)
                format, weights, ahead = PAIRED, paired, advance(weights, op.panel_words)
            for index in range(low, high):
                first, rows = _tile_rows(index, least_rows, extra_rows)
                _fetch_outputs(op, first, rows, panel * PANEL)
                inputs, plane = advance(op.staged, first * op.row_words), op.plane_words
                if op.layout == SPARSE:
                    sparse_tile(op.format, rows, inputs, weights, plane, op.panel_words, sums)
                else:
                    tile(format, rows, inputs, weights, plane, iterations, ahead, stride, sums)
                    ahead = advance(ahead, stride * iterations)
                _epilogue(op, sums, first, rows, panel * PANEL)
        pair += panels - first_panel
