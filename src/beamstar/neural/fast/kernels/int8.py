"""int8 matrix products: quantising weights and activations, and summing their products exactly.

Both first go through the same random Hadamard rotation, which preserves every dot product but
spreads out the few huge activations that would otherwise set the scale (Ashkboos et al. 2024).
Each row then gets a scale of its own. Activations become signed bytes `a`, and weights unsigned
ones, `w + 128`.

VNNI adds four such products to a 32-bit sum in one instruction. AVX2 adds two to a 16-bit sum, and
widening that sum costs as much again. So it is widened only after every 16 products:

    sum = -128 * (a0 + … + a15) + a0 * (w0 + 128) + … + a15 * (w15 + 128)     modulo 2**16

The first term is staged with the activations. The result is exact if it fits in 16 bits, and by
Cauchy and Schwarz it does: the scales keep the length of each such group of 16 activations within
160, and of 16 weights within 204. Every processor uses these scales, and gets the same sums.

Arm's `sdot` adds four products as VNNI does, but of two signed bytes. There a weight is plain `w`.
"""

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from beamstar._support.jit import lean
from beamstar.neural.fast.kernels.simd import (
    BYTE,
    FEATURES,
    FLOAT_POINTER,
    FLOATS,
    INT,
    INTS,
    IS_ARM,
    LANES,
    VECTOR,
    FloatPointer,
    absolute,
    advance,
    broadcast,
    call,
    emit_fma,
    emit_load,
    emit_store,
    fma,
    largest,
    llvm_function,
    load,
    maximum,
    prefetch,
    rint,
    splat,
    store,
    store_bytes,
    swap_lanes,
    total,
)

UNROLL = 8
"""The steps in one iteration of the unrolled inner loop. Each step takes four inputs."""
UNROLL_INPUTS = 4 * UNROLL
UNROLL_WORDS = UNROLL + 1
"""A staged row's words for one iteration: its bytes, and the term that cancels the weights' 128."""

# Their product is under 2**15. For normally distributed numbers, either limits the scale about as
# much as the range of a byte does.
_ACTIVATION_LENGTH, _WEIGHT_LENGTH = 160, 204

_DOT_PRODUCT = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @dot(<16 x i8> %a, <16 x i8> %b) {
  %x = sext <16 x i8> %a to <16 x i32>
  %y = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %x, %y
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
"""


def has_sdot(triple: str, cpu: str, features: str) -> bool:
    """Whether LLVM uses Arm's dot products on a processor. It knows that mostly by the name."""
    machine = binding.Target.from_triple(triple).create_target_machine(cpu, features)
    return "sdot" in machine.emit_assembly(binding.parse_assembly(_DOT_PRODUCT))


HAS_SDOT = IS_ARM and has_sdot(*cpu_target.target_context.codegen().magic_tuple())
HAS_VNNI = "+avx512vnni" in FEATURES or (LANES == 8 and "+avxvnni" in FEATURES)
_SUMS_IN_16_BITS = "+avx2" in FEATURES and not HAS_VNNI
_BYTES, _SHORTS = ir.VectorType(BYTE, 4 * LANES), ir.VectorType(ir.IntType(16), 2 * LANES)
_PAIRS, _WIDEN = (
    ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512")
    if LANES == 16
    else ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd")
)
_GAPS = [gap for gap in (1, 2, 4, 8) if gap < LANES]


def padded(width: int) -> int:
    """The number of inputs, rounded up to whole iterations."""
    return -(-width // UNROLL_INPUTS) * UNROLL_INPUTS


class Sums:
    """Emits a tile's vectors of sums, which end at `out` as float32."""

    def __init__(self, builder: ir.IRBuilder, out: ir.Value, count: int) -> None:
        self._builder, self._out = builder, out
        zero = _SHORTS(None) if _SUMS_IN_16_BITS else INTS(None)
        self._cells = [cgutils.alloca_once_value(builder, zero) for _ in range(count)]
        for place in range(count if _SUMS_IN_16_BITS else 0):  # No registers are left for these.
            emit_store(builder, out, LANES * place, INTS(None))

    def start_iteration(self, first_term: ir.Value, *places: int) -> None:
        builder = self._builder
        for cell in (self._cells[place] for place in places if not HAS_SDOT):
            if _SUMS_IN_16_BITS:
                builder.store(builder.bitcast(first_term, _SHORTS), cell)
            else:
                builder.store(
                    builder.add(builder.load(cell), builder.bitcast(first_term, INTS)), cell
                )

    def add(self, place: int, inputs: ir.Value, weights: ir.Value) -> None:
        builder, sums = self._builder, self._builder.load(self._cells[place])
        if HAS_VNNI:
            operands = builder.bitcast(weights, INTS), builder.bitcast(inputs, INTS)
            sums = call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", INTS, sums, *operands)
        elif HAS_SDOT:
            operands = builder.bitcast(weights, _BYTES), builder.bitcast(inputs, _BYTES)
            sums = call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", INTS, sums, *operands)
        elif _SUMS_IN_16_BITS:
            operands = builder.bitcast(weights, _BYTES), builder.bitcast(inputs, _BYTES)
            sums = builder.add(sums, call(builder, _PAIRS, _SHORTS, *operands))
            # An empty instruction, or LLVM would reorder the additions and run out of registers.
            sums = builder.asm(ir.FunctionType(_SHORTS, [_SHORTS]), "", "=v,0", [sums], True)
        else:
            wide = ir.VectorType(INT, 4 * LANES)
            unsigned = builder.zext(builder.bitcast(weights, _BYTES), wide)
            products = builder.mul(unsigned, builder.sext(builder.bitcast(inputs, _BYTES), wide))
            for byte in range(4):
                picks = INTS(list(range(byte, 4 * LANES, 4)))
                sums = builder.add(sums, builder.shuffle_vector(products, products, picks))
        builder.store(sums, self._cells[place])

    def end_iteration(self, *places: int) -> None:
        builder = self._builder
        for place in places if _SUMS_IN_16_BITS else ():
            shorts, ones = builder.load(self._cells[place]), _SHORTS([1] * 2 * LANES)
            sums = builder.add(self._total(place), call(builder, _WIDEN, INTS, shorts, ones))
            emit_store(builder, self._out, LANES * place, sums)

    def write(self) -> None:
        for place in range(len(self._cells)):
            sums = self._builder.sitofp(self._total(place), FLOATS)
            emit_store(self._builder, self._out, LANES * place, sums)

    def _total(self, place: int) -> ir.Value:
        if _SUMS_IN_16_BITS:
            return emit_load(self._builder, self._out, LANES * place, INTS)
        return self._builder.load(self._cells[place])


@llvm_function(VECTOR, VECTOR, types.int32)
def _rotate_lanes(builder: ir.IRBuilder, x: ir.Value, first: ir.Value) -> ir.Value:
    """Flip signs by a hash of each index, then take the Hadamard transform within the vector."""
    index = builder.add(broadcast(builder, first), INTS(list(range(1, LANES + 1))))
    mixed = builder.mul(builder.mul(index, index), INTS([-1640531535] * LANES))
    signs = builder.and_(mixed, INTS([-(2**31)] * LANES))
    x = builder.bitcast(builder.xor(builder.bitcast(x, INTS), signs), FLOATS)
    for gap in _GAPS:
        own = FLOATS([-1.0 if lane & gap else 1.0 for lane in range(LANES)])
        x = emit_fma(builder, x, own, swap_lanes(builder, x, gap))
    return x


def _emit_by_group(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Sums of the lanes that share a 16-bit sum: the first two of every four, and the last two."""
    for gap in (gap for gap in _GAPS if gap != 2):
        x = builder.fadd(x, swap_lanes(builder, x, gap))
    return x


_by_group = llvm_function(VECTOR, VECTOR)(_emit_by_group)
_neighbours = llvm_function(VECTOR, VECTOR)(lambda builder, x: swap_lanes(builder, x, 1))


@llvm_function(types.void, FLOAT_POINTER, VECTOR)
def _store_first_term(builder: ir.IRBuilder, out: ir.Value, levels: ir.Value) -> None:
    terms = builder.mul(builder.fptosi(_emit_by_group(builder, levels), INTS), INTS([-128] * LANES))
    low, high = (builder.extract_element(terms, INT(lane)) for lane in (0, 2))
    if _SUMS_IN_16_BITS:
        low, high = builder.and_(low, INT(0xFFFF)), builder.shl(high, INT(16))
    emit_store(builder, out, 0, builder.add(low, high))


@lean
def _rotate(x: FloatPointer, width: int, out: FloatPointer) -> int:
    """Pad a row and rotate it. Returns the factor by which its squared length grew."""
    size = -(-width // UNROLL_INPUTS) * UNROLL_INPUTS
    for at in range(0, size, LANES):
        prefetch(x, width + at)  # the next row
        store(out, at, _rotate_lanes(load(x, at), at) if at < width else splat(0))
    block, gap = size & -size, LANES
    while 4 * gap <= block:  # two levels of the transform in one pass
        for quarter in range(0, size // 4, LANES):
            at = quarter + 3 * (quarter & -gap)
            a, b = load(out, at), load(out, at + gap)
            c, d = load(out, at + 2 * gap), load(out, at + 3 * gap)
            store(out, at, (a + b) + (c + d))
            store(out, at + gap, (a - b) + (c - d))
            store(out, at + 2 * gap, (a + b) - (c + d))
            store(out, at + 3 * gap, (a - b) - (c - d))
        gap *= 4
    for half in range(0, size // 2 if gap < block else 0, LANES):
        at = half + (half & -gap)
        a, b = load(out, at), load(out, at + gap)
        store(out, at, a + b)
        store(out, at + gap, a - b)
    return block


@lean
def _scale(row: FloatPointer, width: int, length: int, in_pairs: bool) -> float:
    """The least scale that keeps each level in a byte, and each group within `length`.

    With `in_pairs`, two neighbours together fit too: AVX2 saturates their sum at 255 × 128.
    """
    reach = squares = energy = splat(0)
    for start in range(0, width, UNROLL_INPUTS):
        group_squares = splat(0)
        for at in range(start, start + UNROLL_INPUTS, LANES):
            x = load(row, at)
            reach, group_squares = maximum(reach, absolute(x)), fma(x, x, group_squares)
            if in_pairs:
                reach = maximum(reach, absolute(x + _neighbours(x)))
        squares, energy = maximum(squares, _by_group(group_squares)), energy + group_squares
    # Rounding adds at most 1 to a pair, and 2 to a group's length.
    by_length = np.sqrt(largest(squares)) / np.float32(length - 2)
    nan_if_any = total(energy) * np.float32(0)  # A byte cannot hold NaN, so the scale does.
    return max(by_length, largest(reach) / np.float32(127)) + nan_if_any


@lean
def quantize_weights(row: FloatPointer, width: int) -> float:
    """Replace an output's weights with bytes. Returns their scale."""
    growth = _rotate(row, width, row)
    size = -(-width // UNROLL_INPUTS) * UNROLL_INPUTS
    scale = _scale(row, size, _WEIGHT_LENGTH, False)
    inverse = 1 / max(scale, 1e-30)
    for at in range(0, size, LANES):
        store_bytes(row, at, rint(load(row, at) * inverse) + (0 if HAS_SDOT else 128))
    return scale / growth


@lean
def quantize_activations(
    x: FloatPointer, width: int, out: FloatPointer, pitch: int, scratch: FloatPointer
) -> float:
    """Stage a row, with its iterations `pitch` words apart. Returns its scale."""
    _rotate(x, width, scratch)
    size = -(-width // UNROLL_INPUTS) * UNROLL_INPUTS
    scale = _scale(scratch, size, _ACTIVATION_LENGTH, True)
    inverse = 1 / max(scale, 1e-30)
    for start in range(0, size, UNROLL_INPUTS):
        sums = splat(0)
        for at in range(0, UNROLL_INPUTS, LANES):
            levels = rint(load(scratch, start + at) * inverse)
            store_bytes(out, at, levels)
            sums = sums + levels
        _store_first_term(advance(out, UNROLL), sums)
        out = advance(out, pitch)
    return scale
