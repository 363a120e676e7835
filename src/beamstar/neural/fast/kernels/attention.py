"""Attention over a cache in which each token has one slot, and each query its own list of slots.

Three beams after the prompt `a b`, whose tokens have the slots 0 and 1:

    slots = [0 1 2   0 1 3   0 1 4]        spans = [(0, 3, 2), (3, 3, 2), (6, 3, 2)]

A span is where a query's list starts, its length, and the query's own position. Keys and values are
read where they lie. Neighbouring rows that share most of their slots form a group, with a query for
each of the heads that share their keys. A tile of a few queries goes together through the slots
that start all its lists (a prompt, an encoder's output), and then each row goes through the rest of
its own. All tiles finish one block of slots before the next. Each query's arithmetic is the same in
any tile.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from beamstar._support.jit import lean
from beamstar.neural.fast.kernels.attention_tiles import KEYS, QUERIES, add_values, score_keys
from beamstar.neural.fast.kernels.simd import (
    FLOAT_POINTER,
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
    prefetch_to_write,
    share,
    softcap,
    splat,
    store,
    total,
)

_GROUP = 24
"""The most queries that go through a block of slots together."""
_BLOCK = 64
"""So many keys, or values, stay in the first-level cache. It is a multiple of `KEYS`."""
_RUN_FIELDS = 5
_PLAN_WORDS = 4 * _RUN_FIELDS * _GROUP
"""Holds two runs for each query, of 64-bit numbers."""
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


def scratch_words(longest: int, head_dim: int) -> int:
    """What `attend` needs for the runs, the queries and the scores of a group."""
    return _PLAN_WORDS + _GROUP * (head_dim + longest + 2 * LANES)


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
                prefetch_to_write(target, ahead + at)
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
def _visible(op: Attend, row: int) -> tuple[int, int]:
    """Where the slots that a row attends to start in `op.slots`, and their number."""
    start, count = op.spans[3 * row], op.spans[3 * row + 1]
    hidden = max(count - op.window, 0) if op.window else 0
    return start + hidden, count - hidden


@llvm_function(types.CPointer(types.int64), FLOAT_POINTER)
def _as_longs(builder: ir.IRBuilder, words: ir.Value) -> ir.Value:
    return builder.bitcast(words, LONG.as_pointer())


@llvm_function(types.int64, INT_POINTER, INT_POINTER, types.int64)
def _equal_lanes(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, at: ir.Value) -> ir.Value:
    """For how many places from `at` on, up to `LANES`, two lists agree."""
    differ = builder.icmp_signed("!=", *(emit_load(builder, each, at, INTS) for each in (a, b)))
    bits = builder.bitcast(differ, ir.IntType(LANES))
    return builder.zext(builder.cttz(bits, ir.IntType(1)(0)), LONG)


@lean
def _shared_with_next(op: Attend, row: int) -> int:
    """How many slots start the lists of both this row and the next."""
    (start, count), (other_start, other_count) = _visible(op, row), _visible(op, row + 1)
    slots, others = advance(op.slots, start), advance(op.slots, other_start)
    most, at = min(count, other_count), 0
    while at < most and _equal_lanes(slots, others, at) == LANES:
        at += LANES
    return min(most, at + _equal_lanes(slots, others, at)) if at < most else most


@lean
def _write_run(
    runs: LongPointer, index: int, query: int, stop: int, start: int, low: int, high: int
) -> None:
    run = advance(runs, _RUN_FIELDS * index)
    run[0], run[1], run[2], run[3], run[4] = query, stop - query, start, low, high


@lean
def _plan_runs(op: Attend, first: int, rows: int, heads: int, runs: LongPointer) -> int:
    """Cut a group's work into runs of a few queries through slots that they share, and count them.

    A run is its first query, the number of queries, the start of their list in `op.slots`, and a
    range of places in that list. Each query's runs are in the order of its slots.
    """
    queries, count = rows * heads, 0
    tiles = -(-queries // QUERIES)
    for tile in range(tiles):
        low, high = share(queries, tile, tiles)
        top, bottom = low // heads, (high - 1) // heads
        start, common = _visible(op, first + top)
        for row in range(top, bottom):
            common = min(common, _shared_with_next(op, first + row))
        _write_run(runs, count, low, high, start, 0, common)
        count += 1
        for row in range(top, bottom + 1):
            start, length = _visible(op, first + row)
            query, stop = max(low, row * heads), min(high, (row + 1) * heads)
            _write_run(runs, count, query, stop, start, common, length)
            count += length > common
    return count


class _Group(NamedTuple):
    """Some rows and heads that have the same keys, and their scratch."""

    first: int
    rows: int
    head: int
    heads: int
    longest: int
    runs: LongPointer
    n_runs: int
    vectors: FloatPointer  # [queries, head_dim]: the queries, and later their outputs
    scores: FloatPointer  # [queries, pitch]. The last float of a row keeps the inverse of its sum.
    pitch: int


@lean
def _walk(op: Attend, group: _Group, cache: FloatPointer, ahead: int, of_values: bool) -> None:
    """Take every run through one head's keys or values, and prefetch what lies `ahead` of them."""
    size, pitch = op.head_dim, group.pitch
    for block in range(0, group.longest, _BLOCK):
        last_slot = -1
        for index in range(group.n_runs):
            run = advance(group.runs, _RUN_FIELDS * index)
            query, queries = run[0], run[1]
            low, high = max(run[3], block), min(run[4], block + _BLOCK)
            if low >= high:
                continue
            slots, count = advance(op.slots, run[2] + low), high - low
            later, last_slot = ahead * (slots[count - 1] != last_slot), slots[count - 1]
            scores = advance(group.scores, query * pitch + low)
            vectors = advance(group.vectors, query * size)
            if of_values:
                add_values(queries, vectors, size, scores, pitch, cache, size, later, slots, count)
            else:
                score_keys(queries, scores, pitch, vectors, size, cache, size, later, slots, count)


@lean
def _attend_group(op: Attend, group: _Group, ahead: int) -> None:
    """It also prefetches the keys that lie `ahead` floats on."""
    size, to_values = op.head_dim, op.n_kv_heads * op.capacity * op.head_dim
    keys = advance(op.kv_cache, group.head * op.n_kv_heads // op.n_heads * op.capacity * size)
    for row in range(group.rows):
        queries = advance(op.queries, (group.first + row) * op.width + group.head * size)
        for at in range(0, group.heads * size, LANES):
            store(group.vectors, row * group.heads * size + at, load(queries, at))
    _walk(op, group, keys, to_values, False)
    for row in range(group.first, group.first + group.rows):
        count = _visible(op, row)[1]
        for head in range(group.heads):
            query = (row - group.first) * group.heads + head
            weights = advance(group.scores, query * group.pitch)
            add_bias(weights, count, op.bias, op.reach, group.head + head, op.spans[3 * row + 2])
            for key in range(0, count if op.cap else 0, LANES):
                store(weights, key, softcap(load(weights, key) * op.scale, op.cap))
            weights[group.pitch - 1] = 1 / softmax(weights, count, 1.0 if op.cap else op.scale)
            for at in range(query * size, (query + 1) * size, LANES):
                store(group.vectors, at, splat(0))
    _walk(op, group, advance(keys, to_values), ahead - to_values, True)
    for row in range(group.rows):
        out = advance(op.out, ((group.first + row) * op.n_heads + group.head) * size)
        for head in range(group.heads):
            query = row * group.heads + head
            inverse = group.scores[(query + 1) * group.pitch - 1]
            for at in range(0, size, LANES):
                store(out, head * size + at, load(group.vectors, query * size + at) * inverse)


@lean
def attend(op: Attend, part: int, parts: int, scratch: FloatPointer) -> None:
    """One part of the rows, or of the heads. A prompt's last rows take longest, and go first."""
    by_rows = op.rows >= _LEAST_ROWS * parts
    first, last_row = share(op.rows, parts - 1 - part, parts) if by_rows else (0, op.rows)
    first_head, last_head = (0, op.n_heads) if by_rows else share(op.n_heads, part, parts)
    heads_each = op.n_heads // op.n_kv_heads
    most_rows = max(_GROUP // heads_each, 1)
    runs, vectors = _as_longs(scratch), advance(scratch, _PLAN_WORDS)
    scores = advance(vectors, _GROUP * op.head_dim)
    while first < last_row:
        stop, longest = first + 1, _visible(op, first)[1]
        while stop < min(first + most_rows, last_row):
            count = _visible(op, stop)[1]
            if 2 * _shared_with_next(op, stop - 1) < count:
                break
            stop, longest = stop + 1, max(longest, count)
        rows, pitch = stop - first, (longest + KEYS + LANES - 1) & -LANES
        head, planned_heads, n_runs = first_head, 0, 0
        while head < last_head:
            heads = min(heads_each - head % heads_each, last_head - head, _GROUP)
            if heads != planned_heads:
                planned_heads, n_runs = heads, _plan_runs(op, first, rows, heads, runs)
            group = _Group(first, rows, head, heads, longest, runs, n_runs, vectors, scores, pitch)
            head += heads
            _attend_group(op, group, op.capacity * op.head_dim if head < last_head else 0)
        first = stop
