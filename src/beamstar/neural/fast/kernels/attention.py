"""Attention over a cache in which each token has one slot, and each query its own list of slots.

Three beams after the prompt `a b`, whose tokens have the slots 0 and 1:

    slots = [0 1 2   0 1 3   0 1 4]        spans = [(0, 3, 2), (3, 3, 2), (6, 3, 2)]

A span is where a query's list starts, its length, and the query's own position. Keys and values are
read where they lie. A group of queries goes through its lists a chunk at a time, so the keys that
they have in common (a prompt, an encoder's output) come from memory once. Each query's arithmetic
is the same in any group.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from beamstar._support.jit import lean
from beamstar.neural.fast.kernels.microkernel import LINE
from beamstar.neural.fast.kernels.simd import (
    FLOAT_POINTER,
    FLOATS,
    INT,
    INT_POINTER,
    LANES,
    LONG,
    VECTOR,
    Count,
    FloatPointer,
    IntPointer,
    LongPointer,
    advance,
    broadcast,
    butterfly,
    emit_fma,
    emit_load,
    emit_store,
    exp,
    largest,
    llvm_function,
    load,
    maximum,
    prefetch,
    share,
    softcap,
    splat,
    store,
    total,
)

# Both were chosen by timing Whisper's encoder, and GPT-2 after a prompt of 200 tokens.
GROUP = 32
"""The most queries that are worked on together."""
_CHUNK_WORDS = 4 << 10
"""The keys or values of a chunk fill half of a first-level cache."""


class StoreKeysValues(NamedTuple):
    """Copy the keys and values that end each row of `x` to that row's slot."""

    rows: Count
    x: FloatPointer
    width: int
    slots: IntPointer
    kv_cache: FloatPointer  # [2, n_kv_heads, capacity, head_dim]
    capacity: Count
    n_kv_heads: int
    head_dim: int


class Attend(NamedTuple):
    """`out = softmax(scale * queries @ keys.T + bias) @ values`, for each head of each row."""

    rows: Count
    queries: FloatPointer  # They start each row.
    width: int
    slots: IntPointer  # followed by `LANES` more, which may be any slots
    spans: LongPointer
    kv_cache: FloatPointer
    capacity: Count
    n_heads: int
    n_kv_heads: int
    head_dim: int
    scale: float
    window: int  # the most keys that a query sees, or 0
    cap: float  # of the scores, or 0
    bias: FloatPointer  # [n_heads, 2 * reach + 1], by distance; needs a scale of 1
    reach: int
    out: FloatPointer


def scratch_words(longest: int, n_heads: int) -> int:
    """What `attend` needs for the scores of a group, which is at least one row."""
    return max(GROUP, n_heads) * (longest + 2 * LANES)


@lean
def store_keys_values(op: StoreKeysValues, part: int, parts: int, _: FloatPointer) -> None:
    """One part of the rows."""
    for row in range(*share(op.rows, part, parts)):
        source = advance(op.x, (row + 1) * op.width - 2 * op.n_kv_heads * op.head_dim)
        for head in range(2 * op.n_kv_heads):
            target = advance(op.kv_cache, (head * op.capacity + op.slots[row]) * op.head_dim)
            for at in range(0, op.head_dim, LANES):
                store(target, at, load(source, head * op.head_dim + at))


def _slot_pointer(
    builder: ir.IRBuilder, head: ir.Value, slots: ir.Value, key: ir.Value | int, head_dim: ir.Value
) -> ir.Value:
    slot = builder.sext(emit_load(builder, slots, key, INT), LONG)
    return builder.gep(head, [builder.mul(slot, head_dim)])


@llvm_function(VECTOR, FLOAT_POINTER, FLOAT_POINTER, INT_POINTER, types.int64)
def _dot_keys(
    builder: ir.IRBuilder, query: ir.Value, keys: ir.Value, slots: ir.Value, head_dim: ir.Value
) -> ir.Value:
    """The dot products of a query with the keys in `LANES` slots."""
    cells = [cgutils.alloca_once_value(builder, FLOATS(None)) for _ in range(LANES)]
    for first in range(0, LANES, 8):  # More pointers would not fit in registers.
        lanes = range(first, min(first + 8, LANES))
        pointers = [_slot_pointer(builder, keys, slots, lane, head_dim) for lane in lanes]
        with cgutils.for_range_slice(builder, LONG(0), head_dim, LONG(16)) as (start, _):
            for at in (builder.add(start, LONG(offset)) for offset in range(0, 16, LANES)):
                q = emit_load(builder, query, at)
                for lane, key in zip(lanes, pointers, strict=True):
                    added = emit_fma(
                        builder, q, emit_load(builder, key, at), builder.load(cells[lane])
                    )
                    builder.store(added, cells[lane])
    sums, gap = [builder.load(cell) for cell in cells], 1
    while len(sums) > 1:  # Add up each vector's lanes, while interleaving the vectors.
        pairs = zip(sums[::2], sums[1::2], strict=True)
        sums, gap = [builder.fadd(*butterfly(builder, a, b, gap)) for a, b in pairs], 2 * gap
    return sums[0]


@llvm_function(
    types.int64,
    *(FLOAT_POINTER, types.int64),  # out, room
    *(FLOAT_POINTER, FLOAT_POINTER, INT_POINTER),  # weights, values, slots
    *(types.int64, types.int64),  # count, head_dim
)
def _add_values(
    builder: ir.IRBuilder, out: ir.Value, room: ir.Value, *arguments: ir.Value
) -> ir.Value:
    """Add `count` weighted values to as much of `out[:room]` as registers hold; return how much."""
    weights, values, slots, count, head_dim = arguments
    covered, done = cgutils.alloca_once_value(builder, LONG(0)), builder.append_basic_block()
    for vectors in (size for size in (8, 4, 2, 1) if size * LANES >= 16):
        with builder.if_then(builder.icmp_signed(">=", room, LONG(vectors * LANES))):
            places = range(0, vectors * LANES, LANES)
            cells = [
                cgutils.alloca_once_value(builder, emit_load(builder, out, at)) for at in places
            ]
            with cgutils.for_range(builder, count) as key:
                weight = broadcast(builder, emit_load(builder, weights, key.index, ir.FloatType()))
                value = _slot_pointer(builder, values, slots, key.index, head_dim)
                for at, cell in zip(places, cells, strict=True):
                    added = emit_fma(
                        builder, weight, emit_load(builder, value, at), builder.load(cell)
                    )
                    builder.store(added, cell)
            for at, cell in zip(places, cells, strict=True):
                emit_store(builder, out, at, builder.load(cell))
            builder.store(LONG(vectors * LANES), covered)
            builder.branch(done)
    builder.branch(done)
    builder.position_at_end(done)
    return builder.load(covered)


@lean
def softmax(scores: FloatPointer, count: int, scale: float) -> float:
    """Turn scores into unnormalised weights, and return their sum. Needs a vector more room."""
    store(scores, count, splat(-np.inf))
    high, sums = load(scores, 0), splat(0)
    for at in range(LANES, count, LANES):
        high = maximum(high, load(scores, at))
    highest = largest(high)
    for at in range(0, count, LANES):
        # Flooring the exponent keeps the products clear of slow subnormal numbers.
        weights = exp(maximum(-50, (load(scores, at) - highest) * scale))
        store(scores, at, weights)
        sums = sums + weights
    return total(sums)


@lean
def add_bias(
    scores: FloatPointer, count: int, table: FloatPointer, reach: int, head: int, position: int
) -> None:
    """Add T5's term for the distance to each key, unless `reach` is 0."""
    bias = advance(table, head * (2 * reach + 1) + reach)
    for key in range(count if reach else 0):
        scores[key] += bias[min(max(key - position, -reach), reach)]


@lean
def _visible(op: Attend, row: int) -> tuple[IntPointer, int]:
    """The slots that a row attends to, and their number."""
    start, count = op.spans[3 * row], op.spans[3 * row + 1]
    hidden = max(count - op.window, 0) if op.window else 0
    return advance(op.slots, start + hidden), count - hidden


class _Group(NamedTuple):
    """Some rows, with every head of theirs that reads one head of keys and values."""

    first_row: int
    stop_row: int
    first_head: int
    stop_head: int
    keys: FloatPointer
    values: FloatPointer
    chunk: int  # the keys that each query takes before the next query has its turn
    pitch: int  # the floats kept for each query's scores; the last holds their sum


@lean
def _fetch(op: Attend, group: _Group, head: FloatPointer, row: int, low: int) -> None:
    """Prefetch this row's share of the chunk that starts at `low`."""
    (slots, count), each = _visible(op, row), -(-group.chunk // (group.stop_row - group.first_row))
    first = low + (row - group.first_row) * each
    for key in range(first, min(first + each, count)):
        for at in range(0, op.head_dim, LINE):
            prefetch(head, slots[key] * op.head_dim + at)


@lean
def _score_chunk(op: Attend, group: _Group, low: int, scores: FloatPointer) -> None:
    """Each query's dot products with the keys of one chunk."""
    for row in range(group.first_row, group.stop_row):
        slots, count = _visible(op, row)
        _fetch(op, group, group.keys, row, low + group.chunk)
        for head in range(group.first_head, group.stop_head):
            query = advance(op.queries, row * op.width + head * op.head_dim)
            for key in range(low, min(low + group.chunk, count), LANES):
                store(scores, key, _dot_keys(query, group.keys, advance(slots, key), op.head_dim))
            scores = advance(scores, group.pitch)


@lean
def _weigh(op: Attend, group: _Group, scores: FloatPointer) -> None:
    """Turn each query's dot products into unnormalised weights, and clear its output."""
    for row in range(group.first_row, group.stop_row):
        count, position = _visible(op, row)[1], op.spans[3 * row + 2]
        _fetch(op, group, group.values, row, 0)
        for head in range(group.first_head, group.stop_head):
            add_bias(scores, count, op.bias, op.reach, head, position)
            if op.cap:
                for key in range(0, count, LANES):
                    store(scores, key, softcap(load(scores, key) * op.scale, op.cap))
            scores[group.pitch - 1] = softmax(scores, count, 1.0 if op.cap else op.scale)
            for at in range(0, op.head_dim, LANES):
                store(op.out, (row * op.n_heads + head) * op.head_dim + at, splat(0))
            scores = advance(scores, group.pitch)


@lean
def _mix(
    out: FloatPointer,
    weights: FloatPointer,
    values: FloatPointer,
    slots: IntPointer,
    count: int,
    head_dim: int,
) -> None:
    done = 0
    while done < head_dim:
        rest, part = advance(out, done), advance(values, done)
        done += _add_values(rest, head_dim - done, weights, part, slots, count, head_dim)


@lean
def _mix_chunk(op: Attend, group: _Group, low: int, scores: FloatPointer) -> None:
    """Add one chunk's weighted values to each query's output. After its last, normalise that."""
    for row in range(group.first_row, group.stop_row):
        slots, count = _visible(op, row)
        _fetch(op, group, group.values, row, low + group.chunk)
        for head in range(group.first_head, group.stop_head):
            out, left = advance(op.out, (row * op.n_heads + head) * op.head_dim), count - low
            if left > 0:
                weights, some = advance(scores, low), min(left, group.chunk)
                _mix(out, weights, group.values, advance(slots, low), some, op.head_dim)
            if 0 < left <= group.chunk:
                inverse = 1 / scores[group.pitch - 1]
                for at in range(0, op.head_dim, LANES):
                    store(out, at, load(out, at) * inverse)
            scores = advance(scores, group.pitch)


@lean
def attend(op: Attend, part: int, parts: int, scores: FloatPointer) -> None:
    """One part of the pairs of a key-value head and a row."""
    heads, head_words = op.n_heads // op.n_kv_heads, op.capacity * op.head_dim
    chunk = max(_CHUNK_WORDS // op.head_dim // LANES, 1) * LANES
    pair, last_pair = share(op.n_kv_heads * op.rows, part, parts)
    while pair < last_pair:
        kv_head, first = divmod(pair, op.rows)
        stop = first + min(max(GROUP // heads, 1), op.rows - first, last_pair - pair)
        longest = 0
        for row in range(first, stop):
            longest = max(longest, _visible(op, row)[1])
        keys = advance(op.kv_cache, kv_head * head_words)
        values, pitch = advance(keys, op.n_kv_heads * head_words), (longest // LANES + 2) * LANES
        first_head = kv_head * heads
        group = _Group(first, stop, first_head, first_head + heads, keys, values, chunk, pitch)
        for low in range(0, longest, chunk):
            _score_chunk(op, group, low, scores)
        _weigh(op, group, scores)
        for low in range(0, longest, chunk):
            _mix_chunk(op, group, low, scores)
        pair += stop - first
