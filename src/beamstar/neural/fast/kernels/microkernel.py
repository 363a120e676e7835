"""The innermost loop of a matrix product, written as LLVM code: a few rows × one panel.

A panel is `PANEL` output columns, stored step after step, so that weights stream from memory in
order. A step is one 32-bit word of each input row: one float32, or four bytes. In Python:

    for step in range(steps):
        for row in range(rows):
            sums[row, :] += inputs[row, step] * panel[step, :]

Each output is summed in order of steps in a register of its own, whatever the number of rows.
"""

from llvmlite import ir
from numba import types
from numba.core import cgutils

from beamstar.neural.fast.kernels.simd import (
    BYTE,
    FEATURES,
    FLOAT_POINTER,
    FLOATS,
    HALVES,
    HAS_FLOAT16,
    INT,
    INTS,
    IS_ARM,
    LANES,
    LONG,
    broadcast,
    call,
    emit_fma,
    emit_load,
    emit_prefetch,
    emit_store,
    llvm_function,
)

FLOAT32, BFLOAT16, FLOAT16, INT8 = range(4)
"""How a panel's weights are stored. The 16-bit formats are widened to float32 in registers."""
FORMATS = (FLOAT32, BFLOAT16, INT8, *[FLOAT16] * HAS_FLOAT16)
PANEL = 2 * LANES
TILE_ROWS = 12 if LANES == 16 or IS_ARM else 6
"""Two sums a row fill three quarters of the vector registers."""
UNROLL = 4
"""The steps in one turn of the loop. Inputs are staged as [turns, rows, UNROLL] words."""
PAIR_LIMIT = 128
"""x86 adds the products of two neighbouring bytes in 16 bits, which hold 255 × 128."""
LINE = 16
"""The words in a cache line."""

_BYTES, _SHORTS = ir.VectorType(BYTE, 4 * LANES), ir.VectorType(ir.IntType(16), 2 * LANES)
_HAS_VNNI = "+avx512vnni" in FEATURES or (LANES == 8 and "+avxvnni" in FEATURES)


def _step_words(format: int) -> int:
    return LANES if format in (BFLOAT16, FLOAT16) else PANEL


def _read_step(builder: ir.IRBuilder, format: int, panel: ir.Value, step: int) -> list[ir.Value]:
    """One step's weights, as two vectors."""
    start = step * _step_words(format)
    if format == BFLOAT16:  # A word holds the upper halves of two float32 numbers.
        words = emit_load(builder, panel, start, INTS)
        low, high = INTS([16] * LANES), INTS([-65536] * LANES)
        halves = builder.shl(words, low), builder.and_(words, high)
        return [builder.bitcast(half, FLOATS) for half in halves]
    if format == FLOAT16:
        places = start, start + LANES // 2
        return [builder.fpext(emit_load(builder, panel, at, HALVES), FLOATS) for at in places]
    return [emit_load(builder, panel, start + at) for at in (0, LANES)]


def dot_bytes(
    builder: ir.IRBuilder, inputs: ir.Value, weights: ir.Value, sums: ir.Value, vnni: bool
) -> ir.Value:
    """In each lane, four unsigned bytes times four signed ones, added to a 32-bit sum."""
    if vnni:
        operands = builder.bitcast(inputs, INTS), builder.bitcast(weights, INTS)
        return call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", INTS, sums, *operands)
    inputs, weights = builder.bitcast(inputs, _BYTES), builder.bitcast(weights, _BYTES)
    if "+avx2" in FEATURES:
        pairs, quads = (
            ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512")
            if LANES == 16
            else ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd")
        )
        shorts = call(builder, pairs, _SHORTS, inputs, weights)
        return builder.add(sums, call(builder, quads, INTS, shorts, _SHORTS([1] * 2 * LANES)))
    wide = ir.VectorType(INT, 4 * LANES)
    products = builder.mul(builder.zext(inputs, wide), builder.sext(weights, wide))
    for byte in range(4):
        picks = INTS(list(range(byte, 4 * LANES, 4)))
        sums = builder.add(sums, builder.shuffle_vector(products, products, picks))
    return sums


def _emit_tile(builder: ir.IRBuilder, format: int, rows: int, *arguments: ir.Value) -> None:
    inputs, panel, turns, ahead, stride, out = arguments
    turn_words = UNROLL * _step_words(format)
    lines = max(turn_words // LINE, 1)
    zero = INTS(None) if format == INT8 else FLOATS(None)
    sums = [cgutils.alloca_once_value(builder, zero) for _ in range(2 * rows)]
    with cgutils.for_range(builder, turns) as turn:
        x = builder.gep(inputs, [builder.mul(turn.index, LONG(UNROLL * rows))])
        weights = builder.gep(panel, [builder.mul(turn.index, LONG(turn_words))])
        later = builder.gep(ahead, [builder.mul(turn.index, stride)])
        for step in range(UNROLL):
            for line in range(step * lines // UNROLL, (step + 1) * lines // UNROLL):
                emit_prefetch(builder, later, LINE * line)
            halves = _read_step(builder, format, weights, step)
            for row in range(rows):
                word = broadcast(
                    builder, emit_load(builder, x, row * UNROLL + step, ir.FloatType())
                )
                for half, cell in zip(halves, sums[2 * row : 2 * row + 2], strict=True):
                    if format == INT8:
                        added = dot_bytes(builder, word, half, builder.load(cell), _HAS_VNNI)
                    else:
                        added = emit_fma(builder, word, half, builder.load(cell))
                    builder.store(added, cell)
    for place, cell in enumerate(sums):
        vector = builder.load(cell)
        vector = builder.sitofp(vector, FLOATS) if format == INT8 else vector
        emit_store(builder, out, LANES * place, vector)


@llvm_function(
    types.void,
    *(types.int64, types.int64),  # format, rows
    *(FLOAT_POINTER, FLOAT_POINTER, types.int64),  # inputs, panel, turns
    *(FLOAT_POINTER, types.int64, FLOAT_POINTER),  # ahead, stride, out
)
def tile(builder: ir.IRBuilder, format: ir.Value, rows: ir.Value, *arguments: ir.Value) -> None:
    """Write `rows` × `PANEL` sums at `out`, and fetch `stride` words a turn from `ahead` on."""
    done = builder.append_basic_block()
    switch = builder.switch(builder.add(builder.mul(format, LONG(16)), rows), done)
    for each_format in FORMATS:
        for count in range(1, TILE_ROWS + 1):
            switch.add_case(16 * each_format + count, block := builder.append_basic_block())
            builder.position_at_end(block)
            _emit_tile(builder, each_format, count, *arguments)
            builder.branch(done)
    builder.position_at_end(done)
