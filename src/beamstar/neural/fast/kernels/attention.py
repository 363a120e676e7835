"""Attention over a cache in which each token has one slot, and each query its own list of slots.

Three beams after the prompt `a b`, whose tokens have the slots 0 and 1:

    slots = [0 1 2   0 1 3   0 1 4]        spans = [(0, 3, 2), (3, 3, 2), (6, 3, 2)]

A span is where a query's list starts, its length, and the query's own position. Keys and values are
read where they lie. The rows of one input are taken in tiles of a few. A tile goes together through
the slots that start all its lists (a prompt, an encoder's output), and then each query goes through
the rest of its own. Each query's arithmetic is the same in any tile.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from beamstar._support.jit import lean
from beamstar.neural.fast.kernels.attention_tiles import KEYS, QUERIES, add_values, score_keys
from beamstar.neural.fast.kernels.simd import (
    INT_POINTER,
    INTS,
    LANES,
    LONG,
    Count,
    FloatPointer,
    IntPointer,
    LongPointer,
    advance,
    bounded_exp,
    emit_load,
    first_lanes,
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

_GROUP = 48
"""The most rows that go through one head together, while its keys stay in the cache."""
_LEAST_ROWS = 16
"""With fewer rows than this for each part, threads divide the heads and not the rows."""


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
    bias: FloatPointer  # see `add_bias`; needs a scale of 1
    reach: int
    out: FloatPointer


def scratch_words(longest: int) -> int:
    """What `attend` needs for the scores of a tile."""
    return QUERIES * (longest + 2 * LANES)


@lean
def store_keys_values(op: StoreKeysValues, part: int, parts: int, _: FloatPointer) -> None:
    """One part of the rows."""
    first, stop = share(op.rows, part, parts)
    for row in range(first, stop):
        source = advance(op.x, (row + 1) * op.width - 2 * op.n_kv_heads * op.head_dim)
        ahead = (op.slots[min(row + 1, stop - 1)] - op.slots[row]) * op.head_dim
        for head in range(2 * op.n_kv_heads):
            target = advance(op.kv_cache, (head * op.capacity + op.slots[row]) * op.head_dim)
            for at in range(0, op.head_dim, LANES):
                prefetch(target, ahead + at)
                store(target, at, load(source, head * op.head_dim + at))


@lean
def softmax(scores: FloatPointer, count: int, scale: float) -> float:
    """Turn scores, padded by one vector, into unnormalised weights, and return their sum."""
    last = (count - 1) & -LANES
    high = tail = first_lanes(load(scores, last), count - last, -np.inf)
    store(scores, last, tail)
    for at in range(0, last, LANES):
        high = maximum(high, load(scores, at))
    highest, sums = largest(high), splat(0)
    for at in range(0, count, LANES):
        # Flooring the exponent keeps the products clear of slow subnormal numbers.
        weights = bounded_exp(maximum(-50, (load(scores, at) - highest) * scale))
        store(scores, at, weights)
        sums = sums + weights
    return total(sums)


@lean
def add_bias(
    scores: FloatPointer, count: int, table: FloatPointer, reach: int, head: int, position: int
) -> None:
    """Add T5's term for the distance to each key, unless `reach` is 0.

    `table` is [n_heads, 2 * reach + 1]. Each row starts and ends with `LANES` equal terms, which
    also stand for greater distances.
    """
    bias = advance(table, head * (2 * reach + 1) + reach)
    for key in range(0, count if reach else 0, LANES):
        terms = load(bias, min(max(key - position, -reach), reach + 1 - LANES))
        store(scores, key, load(scores, key) + terms)


@lean
def _visible(op: Attend, row: int) -> tuple[IntPointer, int]:
    """The slots that a row attends to, and their number."""
    start, count = op.spans[3 * row], op.spans[3 * row + 1]
    hidden = max(count - op.window, 0) if op.window else 0
    return advance(op.slots, start + hidden), count - hidden


@llvm_function(types.int64, INT_POINTER, INT_POINTER, types.int64)
def _equal_lanes(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, at: ir.Value) -> ir.Value:
    """For how many places from `at` on, up to `LANES`, two lists agree."""
    differ = builder.icmp_signed("!=", *(emit_load(builder, each, at, INTS) for each in (a, b)))
    bits = builder.bitcast(differ, ir.IntType(LANES))
    return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), LONG)


@lean
def _common_and_longest(op: Attend, first: int, rows: int) -> tuple[int, int]:
    """How many slots start the lists of all these rows, and the length of the longest list."""
    slots, common = _visible(op, first)
    longest = common
    for row in range(first + 1, first + rows):
        (others, count), at = _visible(op, row), 0
        longest, common = max(longest, count), min(common, count)
        while at < common and _equal_lanes(slots, others, at) == LANES:
            at += LANES
        if at < common:
            common = min(common, at + _equal_lanes(slots, others, at))
    return common, longest


@lean
def _attend_tile(
    op: Attend, head: int, kv_head: int, ahead: int, first: int, rows: int, scores: FloatPointer
) -> None:
    """Attention for one tile of rows. It also prefetches the keys that lie `ahead` floats on."""
    size, to_values = op.head_dim, op.n_kv_heads * op.capacity * op.head_dim
    keys, width = advance(op.kv_cache, kv_head * op.capacity * size), op.n_heads * size
    queries = advance(op.queries, first * op.width + head * size)
    out, values = advance(op.out, first * width + head * size), advance(keys, to_values)
    common, longest = _common_and_longest(op, first, rows)
    pitch = (longest + KEYS + LANES - 1) & -LANES  # The last float of a row keeps its sum.
    # Each of the next two loops takes the whole tile first, and then one query at a time.
    for phase in range(rows + 1):
        row, some = max(phase - 1, 0), 1 if phase else rows
        slots, count = _visible(op, first + row)
        low, high = (common, count) if phase else (0, common)
        target, query = advance(scores, row * pitch + low), advance(queries, row * op.width)
        slots = advance(slots, low)
        score_keys(some, target, pitch, query, op.width, keys, size, to_values, slots, high - low)
    for row in range(rows):
        weights, count = advance(scores, row * pitch), _visible(op, first + row)[1]
        add_bias(weights, count, op.bias, op.reach, head, op.spans[3 * (first + row) + 2])
        for key in range(0, count if op.cap else 0, LANES):
            store(weights, key, softcap(load(weights, key) * op.scale, op.cap))
        weights[pitch - 1] = 1 / softmax(weights, count, 1.0 if op.cap else op.scale)
        for at in range(0, size, LANES):
            store(out, row * width + at, splat(0))
    for phase in range(rows + 1):
        row, some = max(phase - 1, 0), 1 if phase else rows
        slots, count = _visible(op, first + row)
        low, high = (common, count) if phase else (0, common)
        if high > low:
            target, weights = advance(out, row * width), advance(scores, row * pitch + low)
            slots, later = advance(slots, low), ahead - to_values
            add_values(some, target, width, weights, pitch, values, size, later, slots, high - low)
    for row in range(rows):
        for at in range(row * width, row * width + size, LANES):
            store(out, at, load(out, at) * scores[row * pitch + pitch - 1])


@lean
def attend(op: Attend, part: int, parts: int, scores: FloatPointer) -> None:
    """One part of the rows, or of the heads."""
    by_rows = op.rows >= _LEAST_ROWS * parts
    first, last_row = share(op.rows, part, parts) if by_rows else (0, op.rows)
    first_head, last_head = (0, op.n_heads) if by_rows else share(op.n_heads, part, parts)
    heads_each = op.n_heads // op.n_kv_heads
    while first < last_row:
        stop, opening = first + 1, op.slots[op.spans[3 * first]]
        while stop < min(first + _GROUP, last_row) and op.slots[op.spans[3 * stop]] == opening:
            stop += 1
        tiles = -(-(stop - first) // QUERIES)
        each = -(-(stop - first) // tiles)
        for head in range(first_head, last_head):
            kv_head, next_kv_head = head // heads_each, min(head + 1, last_head - 1) // heads_each
            ahead = (next_kv_head - kv_head) * op.capacity * op.head_dim
            for row in range(first, stop, each):
                _attend_tile(op, head, kv_head, ahead, row, min(each, stop - row), scores)
        first = stop
