"""Operations on one row at a time: normalisation, rotary positions, gathering, the log-sum-exp."""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import lean
from beamstar.neural.fast.kernels.simd import (
    LANES,
    Count,
    DoublePointer,
    FloatPointer,
    LongPointer,
    advance,
    bounded_exp,
    exp,
    fma,
    largest,
    load,
    maximum,
    prefetch,
    share,
    splat,
    store,
    total,
)
from beamstar.search.top_k import PEAK_BLOCK

_BLOCK = 64 * LANES
"""Logits that are summed in float32. The blocks' sums are added in float64."""
_LOWEST = float(np.finfo(np.float32).min)


class Normalize(NamedTuple):
    """LayerNorm if `centred`, else RMSNorm, of `runs` × `size` floats from `start` in each row."""

    rows: Count
    x: FloatPointer
    out: FloatPointer  # may be `x`
    width: int
    start: int
    runs: int
    size: int
    gain_and_bias: FloatPointer
    epsilon: float
    centred: int
    add: int  # to `out`, rather than replace it


class Rope(NamedTuple):
    """Rotary positions (Su et al. 2021) on the first `n_heads` heads of each row, in place."""

    rows: Count
    x: FloatPointer
    width: int
    n_heads: int
    head_dim: int
    cos_sin: FloatPointer  # [rows, 2, pairs]
    pairs: int  # The rest of a head is left as it is.


class Gather(NamedTuple):
    """`out = x[picks]`."""

    rows: Count
    x: FloatPointer
    width: int
    picks: LongPointer
    out: FloatPointer


class LogSumExp(NamedTuple):
    """What must be taken from each row of logits to make log-probabilities."""

    rows: Count
    logits: FloatPointer
    width: int
    out: DoublePointer
    peaks: FloatPointer  # for a `PeakedTable`


@lean
def normalize(op: Normalize, part: int, parts: int, _: FloatPointer) -> None:
    """One part of the rows."""
    size = op.size
    for row in range(*share(op.rows, part, parts)):
        for run in range(op.runs):
            start = row * op.width + op.start + run * size
            x, out = advance(op.x, start), advance(op.out, start)
            sums, squares = splat(0), splat(0)
            if op.centred:
                for at in range(0, size, LANES):
                    sums = sums + load(x, at)
            mean = total(sums) / size
            for at in range(0, size, LANES):
                centred = load(x, at) - mean
                squares = fma(centred, centred, squares)
            scale = 1 / np.sqrt(total(squares) / size + op.epsilon)
            for at in range(0, size, LANES):
                unit = (load(x, at) - mean) * scale
                y = fma(unit, load(op.gain_and_bias, at), load(op.gain_and_bias, size + at))
                store(out, at, load(out, at) + y if op.add else y)


@lean
def rope(op: Rope, part: int, parts: int, _: FloatPointer) -> None:
    """One part of the rows."""
    pairs, whole = op.pairs, op.pairs - op.pairs % LANES
    for row in range(*share(op.rows, part, parts)):
        cos, sin = advance(op.cos_sin, 2 * row * pairs), advance(op.cos_sin, (2 * row + 1) * pairs)
        for head in range(op.n_heads):
            x = advance(op.x, row * op.width + head * op.head_dim)
            for at in range(0, whole, LANES):
                a, b = load(x, at), load(x, pairs + at)
                store(x, at, a * load(cos, at) - b * load(sin, at))
                store(x, pairs + at, b * load(cos, at) + a * load(sin, at))
            for at in range(whole, pairs):
                first, second = x[at], x[pairs + at]
                x[at] = first * cos[at] - second * sin[at]
                x[pairs + at] = second * cos[at] + first * sin[at]


@lean
def gather(op: Gather, part: int, parts: int, _: FloatPointer) -> None:
    """One part of the rows."""
    for row in range(*share(op.rows, part, parts)):
        for at in range(0, op.width, LANES):
            store(op.out, row * op.width + at, load(op.x, op.picks[row] * op.width + at))


@lean
def _peak(logits: FloatPointer, count: int) -> float:
    """The largest of a block. Four running maxima keep the processor from waiting on one."""
    a = b = c = d = splat(logits[0])
    whole = count & -(4 * LANES)
    for at in range(0, whole, 4 * LANES):
        a, b = maximum(a, load(logits, at)), maximum(b, load(logits, at + LANES))
        c, d = maximum(c, load(logits, at + 2 * LANES)), maximum(d, load(logits, at + 3 * LANES))
    for at in range(whole, count):
        a = maximum(a, logits[at])
    return largest(maximum(maximum(a, b), maximum(c, d)))


@lean
def log_sum_exp(op: LogSumExp, part: int, parts: int, tail: FloatPointer) -> None:
    """One part of the rows. While one is summed, the next is fetched."""
    whole, blocks = op.width - op.width % LANES, -(-op.width // PEAK_BLOCK)
    for row in range(*share(op.rows, part, parts)):
        logits, highest = advance(op.logits, row * op.width), _LOWEST
        for block in range(blocks):
            start = block * PEAK_BLOCK
            peak = _peak(advance(logits, start), min(PEAK_BLOCK, op.width - start))
            op.peaks[row * blocks + block], highest = peak, max(highest, peak)
        store(tail, 0, splat(-np.inf))
        for token in range(whole, op.width):
            tail[token - whole] = logits[token]
        mass = np.float64(total(exp(load(tail, 0) - highest)))
        for start in range(0, whole, _BLOCK):
            sums = splat(0)
            for at in range(start, min(start + _BLOCK, whole), LANES):
                prefetch(logits, op.width + at)
                sums = sums + bounded_exp(maximum(-87, load(logits, at) - highest))
            mass += total(sums)
        op.out[row] = highest + np.log(mass)
