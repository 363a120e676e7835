"""The two inner loops of attention, written as LLVM code: a few queries × the slots they share.

    for key, slot in enumerate(slots):
        for query in range(rows):
            scores[query, key] = queries[query] @ keys[slot]        # in `score_keys`
            out[query] += weights[query, key] * values[slot]        # in `add_values`

A key or a value is loaded once for all the queries. Each query's sums are made in the same order
whatever their number. Both loops prefetch what lies `ahead` floats beyond whatever they read.
"""

from collections.abc import Callable

from llvmlite import ir
from numba import types
from numba.core import cgutils

from beamstar.neural.fast.kernels.microkernel import LINE, TILE_ROWS
from beamstar.neural.fast.kernels.simd import (
    FLOAT_POINTER,
    FLOATS,
    INT,
    INT_POINTER,
    INTS,
    LANES,
    LONG,
    broadcast,
    emit_fma,
    emit_load,
    emit_prefetch,
    emit_store,
    llvm_function,
)

KEYS = 4
"""The keys that are scored at once."""
QUERIES = 2 * TILE_ROWS // KEYS
"""The most queries at once. Their sums fill three quarters of the vector registers."""

_ROWS = FLOAT_POINTER, types.int64  # the first row, and the pitch
_CACHE = FLOAT_POINTER, types.int64, types.int64  # one head's keys or values, head_dim, ahead
_SLOTS = INT_POINTER, types.int64  # the slots, and their number


def _for_each_count(builder: ir.IRBuilder, rows: ir.Value, emit: Callable[[int], None]) -> None:
    """A loop of its own for each number of queries, and a jump to the right one."""
    done = builder.append_basic_block()
    switch = builder.switch(rows, done)
    for count in range(1, QUERIES + 1):
        switch.add_case(count, block := builder.append_basic_block())
        builder.position_at_end(block)
        emit(count)
        builder.branch(done)
    builder.position_at_end(done)


def _starts(builder: ir.IRBuilder, first: ir.Value, pitch: ir.Value, rows: int) -> list[ir.Value]:
    return [builder.gep(first, [builder.mul(pitch, LONG(row))]) for row in range(rows)]


def _in_slot(
    builder: ir.IRBuilder, head: ir.Value, head_dim: ir.Value, slots: ir.Value, key: ir.Value
) -> ir.Value:
    slot = builder.sext(emit_load(builder, slots, key, INT), LONG)
    return builder.gep(head, [builder.mul(slot, head_dim)])


def _add_product(builder: ir.IRBuilder, cell: ir.Value, a: ir.Value, b: ir.Value) -> None:
    builder.store(emit_fma(builder, a, b, builder.load(cell)), cell)


def _four_totals(builder: ir.IRBuilder, vectors: list[ir.Value]) -> ir.Value:
    """The sum of the lanes of each of four vectors."""

    def add_pairs(a: ir.Value, b: ir.Value) -> ir.Value:
        # In each run of four lanes: a0 + a1, a2 + a3, b0 + b1, b2 + b3.
        even = [run + at for run in range(0, LANES, 4) for at in (0, 2, LANES, LANES + 2)]
        halves = (builder.shuffle_vector(a, b, INTS([at + odd for at in even])) for odd in (0, 1))
        return builder.fadd(*halves)

    sums, lanes = add_pairs(add_pairs(*vectors[:2]), add_pairs(*vectors[2:])), LANES
    while (lanes := lanes // 2) >= KEYS:
        picks = (ir.VectorType(INT, lanes)(list(range(at, at + lanes))) for at in (0, lanes))
        sums = builder.fadd(*(builder.shuffle_vector(sums, sums, half) for half in picks))
    return sums


@llvm_function(types.void, types.int64, *_ROWS, *_ROWS, *_CACHE, *_SLOTS)
def score_keys(builder: ir.IRBuilder, rows: ir.Value, *arguments: ir.Value) -> None:
    """Write each query's dot products with the keys in `count` slots, rounded up to `KEYS`."""
    scores, pitch, queries, width, keys, head_dim, ahead, slots, count = arguments

    def emit(rows: int) -> None:
        outs, starts = _starts(builder, scores, pitch, rows), _starts(builder, queries, width, rows)
        with cgutils.for_range_slice(builder, LONG(0), count, LONG(KEYS)) as (first, _):
            places = (builder.add(first, LONG(key)) for key in range(KEYS))
            pointers = [_in_slot(builder, keys, head_dim, slots, place) for place in places]
            cells = [
                [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in pointers] for _ in starts
            ]
            with cgutils.for_range_slice(builder, LONG(0), head_dim, LONG(LINE)) as (line, _):
                for pointer in pointers:
                    emit_prefetch(builder, pointer, builder.add(line, ahead))
                for at in (builder.add(line, LONG(lane)) for lane in range(0, LINE, LANES)):
                    parts = [emit_load(builder, start, at) for start in starts]
                    for key, pointer in enumerate(pointers):
                        vector = emit_load(builder, pointer, at)
                        for part, sums in zip(parts, cells, strict=True):
                            _add_product(builder, sums[key], part, vector)
            for out, sums in zip(outs, cells, strict=True):
                emit_store(builder, out, first, _four_totals(builder, [*map(builder.load, sums)]))

    _for_each_count(builder, rows, emit)


@llvm_function(types.void, types.int64, *_ROWS, *_ROWS, *_CACHE, *_SLOTS)
def add_values(builder: ir.IRBuilder, rows: ir.Value, *arguments: ir.Value) -> None:
    """Add to each query's output the values in `count` slots, times its weights."""
    out, width, weights, pitch, values, head_dim, ahead, slots, count = arguments

    def emit_columns(rows: int, first: ir.Value, size: int) -> None:
        outs, places = (
            _starts(builder, builder.gep(out, [first]), width, rows),
            range(0, size, LANES),
        )
        starts, columns = _starts(builder, weights, pitch, rows), builder.gep(values, [first])
        cells = [
            [cgutils.alloca_once_value(builder, emit_load(builder, row, at)) for at in places]
            for row in outs
        ]
        with cgutils.for_range(builder, count) as key:
            value = _in_slot(builder, columns, head_dim, slots, key.index)
            for line in range(0, size, LINE):
                emit_prefetch(builder, builder.gep(value, [ahead]), line)
            each = (emit_load(builder, start, key.index, ir.FloatType()) for start in starts)
            factors = [broadcast(builder, weight) for weight in each]
            for place, at in enumerate(places):
                vector = emit_load(builder, value, at)
                for factor, sums in zip(factors, cells, strict=True):
                    _add_product(builder, sums[place], factor, vector)
        for row, sums in zip(outs, cells, strict=True):
            for at, cell in zip(places, sums, strict=True):
                emit_store(builder, row, at, builder.load(cell))

    def emit(rows: int) -> None:
        """As many columns at a time as the registers hold, and then a line at a time."""
        widest = LANES * (8 if rows == 1 and LANES < LINE else 4)
        whole = builder.and_(head_dim, LONG(-widest))
        for start, stop, size in ((LONG(0), whole, widest), (whole, head_dim, LINE)):
            with cgutils.for_range_slice(builder, start, stop, LONG(size)) as (first, _):
                emit_columns(rows, first, size)

    _for_each_count(builder, rows, emit)
