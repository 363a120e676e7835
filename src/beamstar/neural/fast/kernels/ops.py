"""What a transformer does between its matrix products. Widths are multiples of `LANES`."""

from typing import Any

import numpy as np
from numba import prange
from numpy.typing import NDArray

from beamstar._support.jit import as_int, kernel, lean
from beamstar.neural.fast.kernels.matmul import Float32s
from beamstar.neural.fast.kernels.simd import (
    LANES,
    exp,
    fma,
    larger,
    load,
    peak,
    splat,
    store,
    total,
)


@kernel
def normalize(
    x: Float32s, gain_and_bias: Float32s, epsilon: float, centred: bool, out: Float32s
) -> None:
    """Layer normalisation if `centred`, else by the root of the mean square."""
    width = x.shape[1]
    for start in range(0, x.size, width):
        sums, squares = splat(0), splat(0)
        if centred:
            for at in range(start, start + width, LANES):
                sums = sums + load(x, at)
        mean = total(sums) / width
        for at in range(start, start + width, LANES):
            squares = fma(load(x, at) - mean, load(x, at) - mean, squares)
        scale = 1 / np.sqrt(total(squares) / width + epsilon)
        for i in range(0, width, LANES):
            unit = (load(x, start + i) - mean) * scale
            store(out, start + i, fma(unit, load(gain_and_bias, i), load(gain_and_bias, width + i)))


@kernel
def rotate(x: Float32s, heads: int, cos: Float32s, sin: Float32s) -> None:
    """Rotary positions (Su et al. 2021) on the first `heads` heads of each row, in place."""
    half = cos.shape[1]
    for row in range(len(x)):
        for head in range(heads):
            line = x[row, 2 * half * head :]
            for i in range(half):
                a, b = line[i], line[half + i]
                line[i] = a * cos[row, i] - b * sin[row, i]
                line[half + i] = b * cos[row, i] + a * sin[row, i]


@kernel
def remember(x: Float32s, pool: Float32s, slots: NDArray[np.int32]) -> None:
    """Copy the keys and values that end each row into `pool`, [2, heads, slots, size]."""
    _, heads, capacity, size = pool.shape
    for row in range(len(x)):
        start = (row + 1) * x.shape[1] - 2 * heads * size
        for head in range(2 * heads):
            target = (head * capacity + slots[row]) * size
            for i in range(0, size, LANES):
                store(pool, target + i, load(x, start + head * size + i))


@lean
def _match(
    queries: Float32s,
    query: int,
    pool: Float32s,
    places: NDArray[np.int64],
    count: int,
    scores: Float32s,
) -> None:
    """Dot one query with `count` keys, four at a time."""
    for key in range(0, count, 4):
        a, b, c, d = splat(0), splat(0), splat(0), splat(0)
        at_a, at_b, at_c, at_d = places[key], places[key + 1], places[key + 2], places[key + 3]
        for i in range(0, pool.shape[3], LANES):
            q = load(queries, query + i)
            a, b = fma(q, load(pool, at_a + i), a), fma(q, load(pool, at_b + i), b)
            c, d = fma(q, load(pool, at_c + i), c), fma(q, load(pool, at_d + i), d)
        scores[key], scores[key + 1] = total(a), total(b)
        scores[key + 2], scores[key + 3] = total(c), total(d)


@lean
def _soften(scores: Float32s, count: int, scale: float) -> Any:
    """Turn scores into unnormalised weights, and return their sum."""
    store(scores, count, splat(-np.inf))
    high, sums = load(scores, 0), splat(0)
    for at in range(LANES, count, LANES):
        high = larger(high, load(scores, at))
    highest = peak(high)
    for at in range(0, count, LANES):
        # Flooring the exponent keeps the products clear of slow subnormal numbers.
        weights = exp(larger(-50, (load(scores, at) - highest) * scale))
        store(scores, at, weights)
        sums = sums + weights
    store(scores, count, splat(0))
    return total(sums)


@lean
def _mix(
    pool: Float32s, offset: int, places: NDArray[np.int64], count: int, weights: Float32s
) -> Any:
    """One vector's width of the weighted sum of `count` values."""
    a, b, c, d = splat(0), splat(0), splat(0), splat(0)
    for key in range(0, count, 4):
        a = fma(weights[key], load(pool, offset + places[key]), a)
        b = fma(weights[key + 1], load(pool, offset + places[key + 1]), b)
        c = fma(weights[key + 2], load(pool, offset + places[key + 2]), c)
        d = fma(weights[key + 3], load(pool, offset + places[key + 3]), d)
    return (a + b) + (c + d)


@kernel
def attend(
    queries: Float32s,
    pool: Float32s,
    seen: Any,
    scale: float,
    bias: Float32s,
    out: Float32s,
    part: int,
    parts: int,
) -> None:
    """One thread's share of the heads. Each row reads its own list of slots, where they lie.

    `seen` is the slots of all rows end to end, and each row's start, count and own position.
    `bias` is [heads, distances] around distance 0, or empty; it needs a `scale` of 1.
    """
    slots, spans = seen
    _, shared_heads, capacity, size = pool.shape
    heads, reach = out.shape[1] // size, bias.shape[1] // 2
    longest = 0
    for row in range(len(out)):
        longest = max(longest, spans[row, 1])
    scores, places = np.empty(longest + LANES, np.float32), np.zeros(longest + 4, np.int64)
    for head in range(part * heads // parts, (part + 1) * heads // parts):
        first_slot = head * shared_heads // heads * capacity
        for row in range(len(out)):
            count, position, own = spans[row, 1], spans[row, 2], slots[spans[row, 0] :]
            for key in range(count):
                places[key] = (first_slot + own[key]) * size
            for key in range(count, count + 3):  # Padding reads a real slot, with weight 0.
                places[key] = places[0]
            _match(queries, row * queries.shape[1] + head * size, pool, places, count, scores)
            if reach:
                for key in range(count):
                    scores[key] += bias[
                        head, np.uint64(min(max(key - position, -reach), reach) + reach)
                    ]
            share = 1 / _soften(scores, count, scale)
            for i in range(0, size, LANES):
                mixed = _mix(pool, pool.size // 2 + i, places, count, scores)
                store(out, row * out.shape[1] + head * size + i, mixed * share)


@kernel
def log_sums(logits: Float32s, out: NDArray[np.float64], part: int, parts: int) -> None:
    """The logarithm of the sum of exponentials, for one thread's share of the rows."""
    width = logits.shape[1]
    whole = width - width % LANES
    for row in range(part * len(out) // parts, (part + 1) * len(out) // parts):
        start, high = row * width, splat(-np.inf)
        for at in range(start, start + whole, LANES):
            high = larger(high, load(logits, at))
        highest, mass = peak(high), 0.0
        for token in range(whole, width):
            highest = max(highest, logits[row, token])
        for block in range(start, start + whole, 32 * LANES):  # float64 between blocks
            sums = splat(0)
            for at in range(block, min(block + 32 * LANES, start + whole), LANES):
                sums = sums + exp(load(logits, at) - highest)
            mass += total(sums)
        for token in range(whole, width):
            mass += np.exp(logits[row, token] - highest)
        out[row] = highest + np.log(mass)


def _shared_attend(
    queries: Float32s,
    pool: Float32s,
    seen: Any,
    scale: float,
    bias: Float32s,
    out: Float32s,
    threads: int,
) -> None:
    slots, spans = seen
    for part in prange(threads):
        attend(queries, pool, (slots, spans), scale, bias, out, as_int(part), threads)


def _shared_log_sums(logits: Float32s, out: NDArray[np.float64], threads: int) -> None:
    for part in prange(threads):
        log_sums(logits, out, as_int(part), threads)


shared_attend = kernel(_shared_attend, parallel=True)
shared_log_sums = kernel(_shared_log_sums, parallel=True)
