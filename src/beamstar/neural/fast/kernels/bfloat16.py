"""Products of bfloat16 numbers, summed in float32.

A 32-bit word holds a pair of inputs, or the pair of weights that multiply them. One instruction
adds both products of every lane, so it does the work of two multiply-adds.

Kernels may use this module only under `if HAS_PAIRS`, a branch that Numba removes elsewhere.
"""

from llvmlite import ir
from numba import types

from beamstar.neural.fast.kernels.simd import (
    FEATURES,
    FLOAT_POINTER,
    FLOATS,
    INT,
    INTS,
    VECTOR,
    call,
    emit_load,
    emit_store,
    llvm_function,
)

HAS_PAIRS = {"+avx512bf16", "+avx512bw", "+sse4a"} <= FEATURES
"""Only AMD has SSE4a. Intel's form of the instruction is reported to be slower than float32."""

_SHORT = ir.IntType(16)


def emit_dot(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, sums: ir.Value) -> ir.Value:
    """Emit `sums` plus each lane's two products."""
    pairs = builder.bitcast(a, INTS), builder.bitcast(b, INTS)
    return call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, sums, *pairs)


def emit_pairs(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    """Emit two vectors, rounded to the nearest, with a number of each in every word."""
    name, shorts = "llvm.x86.avx512bf16.cvtne2ps2bf16.512", ir.VectorType(_SHORT, 32)
    both = call(builder, name, shorts, second, first)
    order = ir.VectorType(INT, 32)([at // 2 + at % 2 * 16 for at in range(32)])
    return builder.bitcast(builder.shuffle_vector(both, both, order), FLOATS)


pairs = llvm_function(VECTOR, VECTOR, VECTOR)(emit_pairs)


@llvm_function(types.void, FLOAT_POINTER, FLOAT_POINTER)
def round_eight(builder: ir.IRBuilder, source: ir.Value, target: ir.Value) -> None:
    """Round eight floats to the nearest, and write them in order as four words."""
    floats = emit_load(builder, source, 0, ir.VectorType(ir.FloatType(), 8))
    name = "llvm.x86.avx512bf16.cvtneps2bf16.256"
    emit_store(builder, target, 0, call(builder, name, ir.VectorType(_SHORT, 8), floats))
