"""From a weight matrix as files store it to the panels that the microkernel reads.

With panels of 2 outputs, the rows `a b c` become `a0 b0 a1 b1 a2 b2 …` and `c0 0 c1 0 c2 0 …`, and
then each panel's steps (`a0 b0`, `a1 b1`, …) go to the planes round-robin.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numpy.typing import NDArray

from beamstar._support.jit import lean, lean_kernel
from beamstar.neural.fast.kernels.bfloat16 import HAS_PAIRS, pairs
from beamstar.neural.fast.kernels.int8 import UNROLL, UNROLL_INPUTS, quantize_weights
from beamstar.neural.fast.kernels.microkernel import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    INT8,
    PANEL,
    STREAMS,
)
from beamstar.neural.fast.kernels.simd import (
    FLOAT_POINTER,
    FLOATS,
    HALVES,
    HAS_FLOAT16,
    INTS,
    LANES,
    LONG,
    VECTOR,
    FloatPointer,
    advance,
    butterfly,
    emit_load,
    emit_store,
    floats_at,
    llvm_function,
    load,
    splat,
    store,
)

_SHORTS = ir.VectorType(ir.IntType(16), LANES)
_HALF_WORD = INTS([16] * LANES)
_PADDING = 16
"""Follows each row of scratch. It holds int8's padding, and keeps rows in different cache sets."""


def _widened(builder: ir.IRBuilder, format: ir.Value, bits: ir.Value) -> ir.Value:
    """Emit 16-bit numbers as float32."""
    wide = builder.bitcast(builder.shl(builder.zext(bits, INTS), _HALF_WORD), FLOATS)
    if not HAS_FLOAT16:
        return wide
    is_half = builder.icmp_signed("==", format, LONG(FLOAT16))
    return builder.select(is_half, builder.fpext(builder.bitcast(bits, HALVES), FLOATS), wide)


def _narrowed(builder: ir.IRBuilder, format: ir.Value, x: ir.Value) -> ir.Value:
    """Emit float32 numbers in 16 bits."""
    bits = builder.trunc(builder.lshr(builder.bitcast(x, INTS), _HALF_WORD), _SHORTS)
    if not HAS_FLOAT16:
        return bits
    is_half = builder.icmp_signed("==", format, LONG(FLOAT16))
    return builder.select(is_half, builder.bitcast(builder.fptrunc(x, HALVES), _SHORTS), bits)


@llvm_function(VECTOR, types.int64, FLOAT_POINTER, types.int64)
def _load_16(builder: ir.IRBuilder, format: ir.Value, words: ir.Value, at: ir.Value) -> ir.Value:
    return _widened(builder, format, emit_load(builder, words, at, _SHORTS))


@llvm_function(types.boolean, types.int64, VECTOR)
def _fits_16(builder: ir.IRBuilder, format: ir.Value, x: ir.Value) -> ir.Value:
    back = _widened(builder, format, _narrowed(builder, format, x))
    changed = builder.bitcast(builder.fcmp_unordered("!=", back, x), ir.IntType(LANES))
    return builder.icmp_unsigned("==", changed, changed.type(0))


@llvm_function(VECTOR, types.int64, VECTOR, VECTOR)
def _pair_16(builder: ir.IRBuilder, format: ir.Value, low: ir.Value, high: ir.Value) -> ir.Value:
    """Two numbers in each word."""
    low, high = (builder.zext(_narrowed(builder, format, x), INTS) for x in (low, high))
    return builder.bitcast(builder.or_(low, builder.shl(high, _HALF_WORD)), FLOATS)


@llvm_function(types.void, FLOAT_POINTER, types.int64, FLOAT_POINTER, types.int64, types.int64)
def _transpose_block(builder: ir.IRBuilder, source: ir.Value, *arguments: ir.Value) -> None:
    """`LANES` rows × `LANES` steps. The steps go to the planes round-robin."""
    pitch, out, step_words, plane = arguments
    rows = [emit_load(builder, source, builder.mul(pitch, LONG(i)), INTS) for i in range(LANES)]
    gap = LANES
    while gap := gap // 2:
        for i in (i for i in range(LANES) if not i & gap):
            rows[i], rows[i + gap] = butterfly(builder, rows[i], rows[i + gap], gap)
    for step, words in enumerate(rows):
        in_plane = builder.mul(step_words, LONG(step // STREAMS))
        emit_store(
            builder, out, builder.add(builder.mul(plane, LONG(step % STREAMS)), in_plane), words
        )


@lean
def _transpose(
    source: FloatPointer, pitch: int, rows: int, steps: int, out: FloatPointer, plane: int
) -> None:
    whole = steps - steps % LANES
    for step in range(0, whole, LANES):
        for row in range(0, rows, LANES):
            block = advance(source, row * pitch + step)
            _transpose_block(block, pitch, advance(out, step // STREAMS * rows + row), rows, plane)
    for step in range(whole, steps):
        for row in range(rows):
            out[step % STREAMS * plane + step // STREAMS * rows + row] = source[row * pitch + step]


def scratch_words(inputs: int) -> int:
    """What `pack` needs."""
    return PANEL * (inputs + _PADDING)


@lean_kernel
def pack(
    matrix_address: int,
    stored: int,
    shape: tuple[int, int],
    format: int,
    rounds: bool,
    panels: NDArray[np.uint32],
    terms: NDArray[np.float32],
    scratch: NDArray[np.float32],
) -> bool:
    """Fill `panels`, [STREAMS, words], and the scales in `terms`, from a matrix [outputs, inputs],
    whose own format is `stored`.

    Returns False as soon as a 16-bit `format` would change a weight, unless it `rounds` them
    to bfloat16.
    """
    (outputs, inputs), rows = shape, floats_at(scratch.ctypes.data)
    pitch, plane = inputs + _PADDING, panels.shape[1]
    steps = -(-inputs // UNROLL_INPUTS) * UNROLL if format == INT8 else inputs
    step_words = PANEL if format in (FLOAT32, INT8) else LANES
    for panel in range(len(terms)):
        for place in range(PANEL):
            output, row = panel * PANEL + place, advance(rows, place * pitch)
            source = floats_at(matrix_address + output * inputs * (4 if stored == FLOAT32 else 2))
            for at in range(0, inputs, LANES):
                if output >= outputs:
                    x = splat(0)
                else:
                    x = load(source, at) if stored == FLOAT32 else _load_16(stored, source, at // 2)
                store(row, at, x)
            if format == INT8:
                terms[panel, 1, place] = quantize_weights(row, inputs)
        out = floats_at(panels.ctypes.data + 4 * (panel * steps // STREAMS * step_words))
        if format in (FLOAT32, INT8):
            _transpose(rows, pitch, PANEL, steps, out, plane)
            continue
        for place in range(LANES):
            # A shift and a mask split the halves of bfloat16's words; float16 is read in order.
            low, high = (place, place + LANES) if format == BFLOAT16 else (2 * place, 2 * place + 1)
            for at in range(0, inputs, LANES):
                a, b = load(rows, low * pitch + at), load(rows, high * pitch + at)
                if HAS_PAIRS and rounds:
                    store(rows, place * pitch + at, pairs(a, b))
                elif format == stored or (_fits_16(format, a) and _fits_16(format, b)):
                    store(rows, place * pitch + at, _pair_16(format, a, b))
                else:
                    return False
        _transpose(rows, pitch, LANES, steps, out, plane)
    return True
