"""The innermost loop of a matrix product, written as LLVM code: a few rows × one panel.

A panel is `PANEL` output columns, stored step after step, so that weights stream from memory in
order. A step is one 32-bit word of each input row: one float32, or four bytes. Each output is
summed in order of steps in a register of its own, whatever the number of rows.
"""

import platform
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from beamstar.neural.fast.kernels.simd import (
    FEATURES,
    FLOATS,
    INT,
    INTS,
    LANES,
    broadcast,
    call,
    fused,
)

FLOAT32, BFLOAT16, INT8 = range(3)
PANEL = 2 * LANES
ROWS = 12 if LANES == 16 or platform.machine() in ("aarch64", "arm64") else 6
"""Two sums a row fill three quarters of the vector registers."""
UNROLL = 4
"""Inputs are staged as [steps / UNROLL, rows, UNROLL] words."""
PAIR_LIMIT = 128
"""x86 adds the products of two neighbouring bytes in 16 bits, which hold 255 × 128."""

_LONG, _BYTE = ir.IntType(64), ir.IntType(8)
_BYTES, _SHORTS = ir.VectorType(_BYTE, 4 * LANES), ir.VectorType(ir.IntType(16), 2 * LANES)


def _read(builder: Any, address: Any, offset: int, kind: Any) -> Any:
    return builder.load(_at(builder, address, offset, kind), align=4)


def _at(builder: Any, address: Any, offset: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(address, [_LONG(offset)]), kind.as_pointer())


def _float32_step(builder: Any, weights: Any, step: int) -> list[Any]:
    return [_read(builder, weights, (2 * step + half) * 4 * LANES, FLOATS) for half in (0, 1)]


def _bfloat16_step(builder: Any, weights: Any, step: int) -> list[Any]:
    """Each word holds the upper halves of two float32 numbers, whose lower halves are zero."""
    words = _read(builder, weights, step * 4 * LANES, INTS)
    halves = builder.shl(words, INTS([16] * LANES)), builder.and_(words, INTS([-65536] * LANES))
    return [builder.bitcast(half, FLOATS) for half in halves]


def _float_product(builder: Any, word: Any, weights: Any, sums: Any) -> Any:
    return fused(builder, builder.bitcast(word, FLOATS), weights, sums)


def _byte_product(builder: Any, word: Any, weights: Any, sums: Any) -> Any:
    """In each lane, four unsigned bytes times four signed ones, added to a 32-bit sum."""
    inputs, weights = builder.bitcast(word, _BYTES), builder.bitcast(weights, _BYTES)
    if "+avx2" in FEATURES:
        pairs, quads = (
            ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512")
            if LANES == 16
            else ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd")
        )
        shorts = call(builder, pairs, _SHORTS, inputs, weights)
        parts = [call(builder, quads, INTS, shorts, _SHORTS([1] * 2 * LANES))]
    else:
        wide = ir.VectorType(INT, 4 * LANES)
        products = builder.mul(builder.zext(inputs, wide), builder.sext(weights, wide))
        picks = (INTS(list(range(byte, 4 * LANES, 4))) for byte in range(4))
        parts = [builder.shuffle_vector(products, products, pick) for pick in picks]
    sums = builder.bitcast(sums, INTS)
    for part in parts:
        sums = builder.add(sums, part)
    return builder.bitcast(sums, FLOATS)


def _emit(builder: Any, form: int, rows: int, arguments: list[Any]) -> None:
    inputs, weights, turns, ahead, stride, out = arguments
    read_step: Callable[..., list[Any]] = _bfloat16_step if form == BFLOAT16 else _float32_step
    product = _byte_product if form == INT8 else _float_product
    turn_bytes = UNROLL * 4 * (LANES if form == BFLOAT16 else PANEL)
    sums = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(2 * rows)]
    with cgutils.for_range(builder, turns) as loop:
        x, w, later = (
            builder.gep(start, [builder.mul(loop.index, size)])
            for start, size in (
                (inputs, _LONG(4 * UNROLL * rows)),
                (weights, _LONG(turn_bytes)),
                (ahead, stride),
            )
        )
        lines = max(turn_bytes // 64, 1)
        for step in range(UNROLL):
            for line in range(step * lines // UNROLL, (step + 1) * lines // UNROLL):
                target = _at(builder, later, 64 * line, _BYTE)
                call(builder, "llvm.prefetch.p0", ir.VoidType(), target, INT(0), INT(2), INT(1))
            halves = read_step(builder, w, step)
            for row in range(rows):
                word = broadcast(builder, _read(builder, x, 4 * (row * UNROLL + step), INT))
                for half, cell in zip(halves, sums[2 * row : 2 * row + 2], strict=True):
                    builder.store(product(builder, word, half, builder.load(cell)), cell)
    for place, cell in enumerate(sums):
        vector = builder.load(cell)
        if form == INT8:
            vector = builder.sitofp(builder.bitcast(vector, INTS), FLOATS)
        builder.store(vector, _at(builder, out, 4 * LANES * place, FLOATS), align=4)


def _tile(
    _: Any, form: Any, rows: Any, inputs: Any, weights: Any, turns: Any, ahead: Any, stride: Any,
    out: Any,
) -> Any:  # fmt: skip
    """Write `rows` × `PANEL` sums at `out`, while fetching `stride` bytes a turn from `ahead` on.

    `inputs`, `weights`, `ahead` and `out` are addresses; `turns` is steps / `UNROLL`.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arguments = list(values[2:])
        for place in (0, 1, 3, 5):
            arguments[place] = builder.inttoptr(arguments[place], _BYTE.as_pointer())
        done = builder.append_basic_block()
        switch = builder.switch(builder.add(builder.mul(values[0], _LONG(16)), values[1]), done)
        for each_form in (FLOAT32, BFLOAT16, INT8):
            for count in range(1, ROWS + 1):
                switch.add_case(16 * each_form + count, block := builder.append_basic_block())
                builder.position_at_end(block)
                _emit(builder, each_form, count, arguments)
                builder.branch(done)
        builder.position_at_end(done)

    return types.void(*[types.int64] * 8), generate


tile: Any = intrinsic(_tile)
