"""A linear layer: the matrix product, with its bias, activation and residual in the same pass.

It takes two operations. `stage` copies the input rows into tiles, as the microkernel reads them,
and for int8 rounds them to bytes. `matmul` multiplies each tile by each panel of weights.
"""

from typing import NamedTuple

from llvmlite import ir
from numba import types

from beamstar._support.jit import lean
from beamstar.neural.fast.kernels.int8 import TURN_WORDS, quantize_activations
from beamstar.neural.fast.kernels.microkernel import FLOAT_TURN, INT8, PANEL, TILE_ROWS, tile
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
    llvm_function,
    load,
    maximum,
    share,
    softcap,
    store,
)

IDENTITY, RELU, GELU, GELU_TANH, SILU, SOFTCAP = range(6)
REPLACE, ADD, MULTIPLY = range(3)

# Both were chosen by timing the products of t5-small and GPT-2, at 4 to 1,500 rows.
_BLOCK_WORDS = 64 << 10
"""Rows are taken in blocks of about this size, which stay in the second-level cache."""
_LOOK_AHEAD_WORDS = 512
"""How far ahead a single tile fetches weights, in each plane."""


class Stage(NamedTuple):
    """Lay out `x`, [rows, width], for `MatMul`. Needs a padded row of scratch."""

    rows: Count
    x: FloatPointer
    width: int
    turns: int
    int8: int
    staged: FloatPointer
    scales: FloatPointer  # of each row, for int8


class MatMul(NamedTuple):
    """Replace `out` with `activation(x @ weight.T + bias)`, or add or multiply that in."""

    rows: Count
    staged: FloatPointer
    scales: FloatPointer
    turns: int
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
def _copy_turn(builder: ir.IRBuilder, source: ir.Value, target: ir.Value) -> None:
    emit_store(builder, target, 0, emit_load(builder, source, 0, ir.VectorType(INT, FLOAT_TURN)))


@lean
def _tile_rows(index: int, least: int, extra: int) -> tuple[int, int]:
    """A tile's first row and its number of rows, if the first `extra` tiles have one row more."""
    return index * least + min(index, extra), least + (index < extra)


@lean
def stage(op: Stage, part: int, parts: int, scratch: FloatPointer) -> None:
    """One part of the tiles."""
    tiles, turn_words = -(-op.rows // TILE_ROWS), TURN_WORDS if op.int8 else FLOAT_TURN
    for index in range(*share(tiles, part, parts)):
        first, rows = _tile_rows(index, op.rows // tiles, op.rows % tiles)
        for row in range(first, first + rows):
            x, pitch = advance(op.x, row * op.width), rows * turn_words
            out = advance(op.staged, (first * op.turns + row - first) * turn_words)
            if op.int8:
                op.scales[row] = quantize_activations(x, op.width, out, pitch, scratch)
            else:
                for turn in range(op.turns):
                    _copy_turn(advance(x, turn * FLOAT_TURN), advance(out, turn * pitch))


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
    terms = advance(op.terms, 2 * column)
    left_bias, right_bias = load(terms, 0), load(terms, LANES)
    left_scale, right_scale = load(terms, PANEL), load(terms, PANEL + LANES)
    for row in range(rows):
        left, right = load(sums, row * PANEL), load(sums, row * PANEL + LANES)
        if op.format == INT8:
            scale = op.scales[first + row]
            left, right = left * left_scale * scale, right * right_scale * scale
        store(sums, row * PANEL, left + left_bias)
        store(sums, row * PANEL + LANES, right + right_bias)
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
    tiles, panels = -(-op.rows // TILE_ROWS), -(-op.width // PANEL)
    row_words = op.turns * (TURN_WORDS if op.format == INT8 else FLOAT_TURN)
    blocks = -(-tiles // max(_BLOCK_WORDS // (row_words * TILE_ROWS), 4))
    pair, last_pair = share(blocks * panels, part, parts)
    while pair < last_pair:  # Divisions are slow, so they are kept out of the loops below.
        block, first_panel = divmod(pair, panels)
        low, high = share(tiles, block, blocks)
        least_rows, extra_rows = divmod(op.rows, tiles)
        stride = op.panel_words // ((high - low) * op.turns)
        for panel in range(first_panel, min(panels, first_panel + last_pair - pair)):
            weights = advance(op.panels, panel * op.panel_words)
            # While the tiles work on this panel, each fetches its share of the next.
            ahead = advance(weights, _LOOK_AHEAD_WORDS if high - low == 1 else op.panel_words)
            for index in range(low, high):
                first, rows = _tile_rows(index, least_rows, extra_rows)
                inputs = advance(op.staged, first * row_words)
                tile(
                    op.format, rows, inputs, weights, op.plane_words, op.turns, ahead, stride, sums
                )
                ahead = advance(ahead, stride * op.turns)
                _epilogue(op, sums, first, rows, panel * PANEL)
        pair += panels - first_panel
