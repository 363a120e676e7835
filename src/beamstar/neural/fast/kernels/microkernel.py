"""The innermost loop of a matrix product, written as LLVM code: a few rows × one panel.

A panel is `PANEL` output columns, stored step after step. A step is one 32-bit word of each input
row: one float32, two bfloat16 numbers, or four bytes. In Python:

    for step in range(steps):
        for row in range(rows):
            sums[row, :] += inputs[row, step] * panel[step, :]

Each output is summed in order of steps in a register of its own, whatever the number of rows. In
float32, the register joins the total and starts again every `_RUN` steps.

With few rows the loop waits on memory, and one core reads several sequential streams faster than it
reads one. So a matrix is stored as `STREAMS` planes, and step `s` lies in plane `s % STREAMS`.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from llvmlite import ir
from numba import types
from numba.core import cgutils

from beamstar.neural.fast.kernels import int8
from beamstar.neural.fast.kernels.bfloat16 import HAS_PAIRS, emit_dot, emit_pairs
from beamstar.neural.fast.kernels.simd import (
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
    emit_fma,
    emit_load,
    emit_prefetch,
    emit_store,
    llvm_function,
)

FLOAT32, BFLOAT16, FLOAT16, INT8, PAIRED = range(5)
"""How a panel's weights are stored. The 16-bit formats are widened to float32 in registers.
No matrix is stored as PAIRED: `pair_panel` makes one such panel at a time, in a single plane."""
FORMATS = (FLOAT32, BFLOAT16, INT8, *[FLOAT16] * HAS_FLOAT16)
_FLOAT_FORMATS = [format for format in FORMATS if format != INT8]
PANEL = 2 * LANES
TILE_ROWS = 12 if LANES == 16 or IS_ARM else 6
"""Two accumulators for each row fill three quarters of the vector registers."""
STREAMS = 4
"""On an EPYC, one stream gives 14 GB/s, two give 18, and four give 22."""
FLOAT_UNROLL = STREAMS
"""The steps in one iteration of the unrolled loop. Inputs are staged [iterations, rows, words]."""
LINE = 16
"""The words in a cache line."""
_RUN = 192
"""The steps between additions to the total. Short runs accumulate less rounding error:
Pythia's logits are near 800, and one long run is off by 2e-3 there."""


def step_words(format: int) -> int:
    """The size of one step of a panel."""
    return LANES if format in (BFLOAT16, FLOAT16) else PANEL


def _read_step(builder: ir.IRBuilder, format: int, step: ir.Value) -> list[ir.Value]:
    """One step's weights, as two vectors."""
    if format == BFLOAT16:  # A word holds the upper halves of two float32 numbers.
        words = emit_load(builder, step, 0, INTS)
        low, high = INTS([16] * LANES), INTS([-65536] * LANES)
        halves = builder.shl(words, low), builder.and_(words, high)
        return [builder.bitcast(half, FLOATS) for half in halves]
    if format == FLOAT16:
        places = 0, LANES // 2
        return [builder.fpext(emit_load(builder, step, at, HALVES), FLOATS) for at in places]
    return [emit_load(builder, step, at) for at in (0, LANES)]


@contextmanager
def _unrolled_loop(
    builder: ir.IRBuilder, iterations: ir.Value, sums: "int8.Sums | _FloatSums"
) -> Iterator[ir.Value]:
    """Emit the unrolled loop, and the writing of its sums."""
    if isinstance(sums, int8.Sums):
        with cgutils.for_range(builder, iterations) as iteration:
            yield iteration.index
        sums.write()
        return
    run = LONG(_RUN // FLOAT_UNROLL)
    with cgutils.for_range_slice(builder, LONG(0), iterations, run) as (first, _):
        stop = builder.add(first, run)
        stop = builder.select(builder.icmp_signed("<", stop, iterations), stop, iterations)
        with cgutils.for_range(builder, stop, start=first) as iteration:
            yield iteration.index
        with builder.if_then(builder.icmp_signed(">", first, LONG(0))):
            sums.add_written()
        sums.write()
        sums.clear()


def _emit_tile(builder: ir.IRBuilder, format: int, rows: int, *arguments: ir.Value) -> None:
    inputs, panel, plane, iterations, ahead, stride, out = arguments
    steps, row_words = (
        (int8.UNROLL, int8.UNROLL_WORDS) if format == INT8 else (FLOAT_UNROLL, FLOAT_UNROLL)
    )
    size = step_words(format)
    sums = (
        int8.Sums(builder, out, 2 * rows)
        if format == INT8
        else _FloatSums(builder, out, 2 * rows, format)
    )
    streams = 1 if format == PAIRED else STREAMS
    with _unrolled_loop(builder, iterations, sums) as iteration:
        x = builder.gep(inputs, [builder.mul(iteration, LONG(row_words * rows))])
        weights = builder.gep(panel, [builder.mul(iteration, LONG(steps // streams * size))])
        later = builder.gep(ahead, [builder.mul(iteration, stride)])

        def word(row: int, place: int, x: ir.Value = x) -> ir.Value:
            return broadcast(
                builder, emit_load(builder, x, row * row_words + place, ir.FloatType())
            )

        for step in range(steps):
            in_plane = LONG(step // STREAMS * size)
            offset = builder.add(builder.mul(plane, LONG(step % STREAMS)), in_plane)
            for line in range(0, size, LINE):
                emit_prefetch(builder, builder.gep(later, [offset]), line)
            offset = LONG(step * size) if format == PAIRED else offset
            halves = _read_step(builder, format, builder.gep(weights, [offset]))
            for row in range(rows):
                if isinstance(sums, int8.Sums) and step == 0:
                    sums.start_iteration(word(row, steps), 2 * row, 2 * row + 1)
                each = word(row, step)
                for half, vector in enumerate(halves):
                    sums.add(2 * row + half, each, vector)
                if isinstance(sums, int8.Sums) and step == steps - 1:
                    sums.end_iteration(2 * row, 2 * row + 1)


def _emit_sparse_tile(builder: ir.IRBuilder, format: int, rows: int, *arguments: ir.Value) -> None:
    inputs, panel, plane, ahead, out = arguments
    sums, size = _FloatSums(builder, out, 2 * rows, format), step_words(format)
    with cgutils.for_range(
        builder, builder.zext(emit_load(builder, inputs, 0, INT), LONG)
    ) as entry:
        x = builder.gep(inputs, [builder.mul(entry.index, LONG(rows + 1))])
        step = builder.zext(emit_load(builder, x, 1, INT), LONG)
        in_plane = builder.mul(builder.udiv(step, LONG(STREAMS)), LONG(size))
        offset = builder.add(builder.mul(builder.urem(step, LONG(STREAMS)), plane), in_plane)
        weights = builder.gep(panel, [offset])
        for line in range(0, size, LINE):
            emit_prefetch(builder, builder.gep(weights, [ahead]), line)
        halves = _read_step(builder, format, weights)
        for row in range(rows):
            each = broadcast(builder, emit_load(builder, x, 2 + row, ir.FloatType()))
            for half, vector in enumerate(halves):
                sums.add(2 * row + half, each, vector)
    sums.write()


def _emit_each_case(
    builder: ir.IRBuilder,
    emit: Callable[..., None],
    formats: Iterable[int],
    format: ir.Value,
    rows: ir.Value,
    arguments: tuple[ir.Value, ...],
) -> None:
    """A loop of its own for each format and number of rows, and a jump to the right one."""
    done = builder.append_basic_block()
    switch = builder.switch(builder.add(builder.mul(format, LONG(16)), rows), done)
    for each_format in formats:
        for count in range(1, TILE_ROWS + 1):
            switch.add_case(16 * each_format + count, block := builder.append_basic_block())
            builder.position_at_end(block)
            emit(builder, each_format, count, *arguments)
            builder.branch(done)
    builder.position_at_end(done)


class _FloatSums:
    """Vectors of sums in registers."""

    def __init__(self, builder: ir.IRBuilder, out: ir.Value, count: int, format: int) -> None:
        self._builder, self._out = builder, out
        self._emit_add = emit_dot if format == PAIRED else emit_fma
        self._cells = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(count)]

    def add(self, place: int, inputs: ir.Value, weights: ir.Value) -> None:
        builder, cell = self._builder, self._cells[place]
        builder.store(self._emit_add(builder, inputs, weights, builder.load(cell)), cell)

    def add_written(self) -> None:
        builder = self._builder
        for place, cell in enumerate(self._cells):
            earlier = emit_load(builder, self._out, LANES * place)
            builder.store(builder.fadd(builder.load(cell), earlier), cell)

    def clear(self) -> None:
        for cell in self._cells:
            self._builder.store(FLOATS(None), cell)

    def write(self, offset_of: Callable[[int], ir.Value | int] = LANES.__mul__) -> None:
        for place, cell in enumerate(self._cells):
            emit_store(self._builder, self._out, offset_of(place), self._builder.load(cell))


@llvm_function(
    types.void,
    *(types.int64, types.int64),  # format, rows
    *(FLOAT_POINTER, FLOAT_POINTER, types.int64, types.int64),  # inputs, panel, plane, iterations
    *(FLOAT_POINTER, types.int64, FLOAT_POINTER),  # ahead, stride, out
)
def tile(builder: ir.IRBuilder, format: ir.Value, rows: ir.Value, *arguments: ir.Value) -> None:
    """Write `rows` × `PANEL` sums at `out`. The planes are `plane` words apart.

    Meanwhile, in each plane, fetch `stride` words an iteration from `ahead` on.
    """
    _emit_each_case(builder, _emit_tile, [*FORMATS, *[PAIRED] * HAS_PAIRS], format, rows, arguments)


@llvm_function(
    types.void,
    *(types.int64, types.int64),  # format, rows
    *(FLOAT_POINTER, FLOAT_POINTER, types.int64),  # inputs, panel, plane
    *(types.int64, FLOAT_POINTER),  # ahead, out
)
def sparse_tile(
    builder: ir.IRBuilder, format: ir.Value, rows: ir.Value, *arguments: ir.Value
) -> None:
    """`tile` over only the steps at which some row is not zero, in one run.

    `inputs` holds their number, and then for each its step and every row's value. The same steps
    are fetched from the panel that lies `ahead` words on.
    """
    _emit_each_case(builder, _emit_sparse_tile, _FLOAT_FORMATS, format, rows, arguments)


@llvm_function(types.void, types.int64, FLOAT_POINTER, types.int64, types.int64, FLOAT_POINTER)
def pair_panel(builder: ir.IRBuilder, format: ir.Value, *arguments: ir.Value) -> None:
    """Write the `steps` steps of a stored panel at `out`, as half as many PAIRED ones."""
    panel, plane, steps, out = arguments
    for each in _FLOAT_FORMATS:
        with (
            builder.if_then(builder.icmp_signed("==", format, LONG(each))),
            cgutils.for_range(builder, builder.udiv(steps, LONG(STREAMS))) as iteration,
        ):
            source = builder.gep(panel, [builder.mul(iteration.index, LONG(step_words(each)))])
            target = builder.gep(out, [builder.mul(iteration.index, LONG(STREAMS // 2 * PANEL))])
            starts = (builder.gep(source, [builder.mul(plane, LONG(at))]) for at in range(STREAMS))
            read = [_read_step(builder, each, start) for start in starts]
            for place in range(STREAMS):
                first, second = (step[place % 2] for step in read[place & -2 :][:2])
                emit_store(builder, target, place * LANES, emit_pairs(builder, first, second))


def _emit_plain_tile(
    format: int, builder: ir.IRBuilder, x: ir.Value, pitch: ir.Value, *arguments: ir.Value
) -> None:
    """`tile` for a panel in one plane, and for rows that are read where they lie.

    It always writes `TILE_ROWS` rows, of which those past `rows` repeat the last. `steps` is even.
    """
    rows, panel, steps, out, out_pitch = arguments
    starts, last = [], builder.sub(rows, LONG(1))
    for row in map(LONG, range(TILE_ROWS)):
        row = builder.select(builder.icmp_signed("<", row, last), row, last)
        starts.append(builder.gep(x, [builder.mul(row, pitch)]))
    sums = _FloatSums(builder, out, 2 * TILE_ROWS, format)
    with cgutils.for_range_slice(builder, LONG(0), steps, LONG(2)) as (first, _):
        for step in (first, builder.add(first, LONG(1))):
            weights = builder.gep(panel, [builder.mul(step, LONG(PANEL))])
            emit_prefetch(builder, weights, 32 * PANEL)
            halves = _read_step(builder, format, weights)
            for row, start in enumerate(starts):
                each = broadcast(builder, emit_load(builder, start, step, ir.FloatType()))
                for half, vector in enumerate(halves):
                    sums.add(2 * row + half, each, vector)
    sums.write(lambda at: builder.add(builder.mul(out_pitch, LONG(at // 2)), LONG(at % 2 * LANES)))


plain_tile, paired_tile = (
    llvm_function(
        types.void,
        *(FLOAT_POINTER, types.int64, types.int64),  # x, pitch, rows
        *(FLOAT_POINTER, types.int64),  # panel, steps
        *(FLOAT_POINTER, types.int64),  # out, out_pitch
    )(partial(_emit_plain_tile, format))
    for format in (FLOAT32, PAIRED)
)
