"""Attention in an encoder, where all the rows of one input see the same keys.

That makes it two matrix products with a softmax between them. For each head of each input, the keys
and the values are laid out as panels, and the rows go through them a block at a time.
In bfloat16, a word of a key holds two neighbouring numbers, and a word of values holds the same
number of two values that are `LANES` apart.
"""

from typing import NamedTuple

import numpy as np

from beamstar._support.jit import lean
from beamstar.neural.fast.kernels.attention import add_bias, softmax
from beamstar.neural.fast.kernels.bfloat16 import HAS_PAIRS, pairs, round_eight
from beamstar.neural.fast.kernels.conformer import relative_scores
from beamstar.neural.fast.kernels.microkernel import PANEL, TILE_ROWS, paired_tile, plain_tile
from beamstar.neural.fast.kernels.simd import (
    LANES,
    Count,
    FloatPointer,
    LongPointer,
    advance,
    fma,
    largest,
    load,
    maximum,
    rough_exp2,
    share,
    splat,
    store,
    total,
)

_BLOCK_ROWS = 2 * TILE_ROWS
"""Chosen by timing Whisper: their scores and a panel of values stay in the second-level cache."""


class EncoderAttend(NamedTuple):
    """`Attend`, for rows that hold their own queries, keys and values, and need no cache."""

    rows: Count
    qkv: FloatPointer  # [rows, 3, n_heads, head_dim]
    spans: LongPointer  # [rows, 3]: the first row of its input, their number, and its position
    n_heads: int
    head_dim: int
    scale: float
    bias: FloatPointer
    reach: int
    out: FloatPointer
    query_biases: FloatPointer = 0  # [n_heads, 2, head_dim], for `relative_scores`
    positions: FloatPointer = 0  # [n_heads, 2 * farthest, head_dim], as panels
    farthest: Count = 0  # where a head's `positions` have the distance 0; 0 if there are none
    in_pairs: int = 0  # Its products are in bfloat16. It then takes no bias and no positions.


def scratch_words(longest: int, head_dim: int) -> int:
    """What `encoder_attend` needs: a head's keys and values, and a block's rows of each kind."""
    block = _BLOCK_ROWS * (PANEL + 1 + head_dim // 2)
    return (longest + 3 * PANEL) * (2 * head_dim + PANEL + _BLOCK_ROWS) + block


@lean
def _lay_out(
    op: EncoderAttend, first: FloatPointer, count: int, keys: FloatPointer, values: FloatPointer
) -> None:
    """Keys as [panels, head_dim, PANEL] and values as [panels, keys, PANEL], padded with zeros."""
    width, size = op.n_heads * op.head_dim, -(-count // PANEL) * PANEL
    for key in range(size):
        source = advance(first, min(key, count - 1) * 3 * width + width)
        column = advance(keys, key // PANEL * PANEL * op.head_dim + key % PANEL)
        for at in range(op.head_dim):
            column[at * PANEL] = source[at]
        for at in range(0, -(-op.head_dim // PANEL) * PANEL, LANES):
            value = load(source, width + at) if key < count and at < op.head_dim else splat(0)
            store(values, (at // PANEL * size + key) * PANEL + at % PANEL, value)


@lean
def _write(
    op: EncoderAttend,
    first: int,
    rows: int,
    head: int,
    start: int,
    mixed: FloatPointer,
    inverses: FloatPointer,
) -> None:
    """One panel of a block's outputs, from column `start` of a head."""
    for row in range(rows):
        out = advance(op.out, ((first + row) * op.n_heads + head) * op.head_dim + start)
        for at in range(0, min(PANEL, op.head_dim - start), LANES):
            store(out, at, load(mixed, row * PANEL + at) * inverses[row])


@lean
def _attend_block(
    op: EncoderAttend, head: int, first: int, rows: int, keys: FloatPointer, values: FloatPointer
) -> None:
    count, width = op.spans[3 * first + 1], op.n_heads * op.head_dim
    size = -(-count // PANEL) * PANEL
    pitch = size + LANES
    scores = advance(values, size * (op.head_dim + PANEL))
    mixed = advance(scores, _BLOCK_ROWS * pitch)
    inverses = advance(mixed, _BLOCK_ROWS * PANEL)
    for row in range(0, rows if op.farthest else 0, TILE_ROWS):
        relative_scores(
            advance(op.qkv, (first + row) * 3 * width + head * op.head_dim),
            3 * width,
            min(rows - row, TILE_ROWS),
            op.head_dim,
            advance(op.query_biases, head * 2 * op.head_dim),
            keys,
            size,
            advance(op.positions, head * 2 * op.farthest * op.head_dim),
            op.farthest - op.spans[3 * (first + row) + 2],
            advance(scores, row * pitch),
            pitch,
            advance(inverses, _BLOCK_ROWS),
        )
    for key in range(0, 0 if op.farthest else size, PANEL):
        for row in range(0, rows, TILE_ROWS):
            queries = advance(op.qkv, (first + row) * 3 * width + head * op.head_dim)
            panel, out = advance(keys, key * op.head_dim), advance(scores, row * pitch + key)
            plain_tile(queries, 3 * width, rows - row, panel, op.head_dim, out, pitch)
    for row in range(rows):
        weights = advance(scores, row * pitch)
        add_bias(weights, count, op.bias, op.reach, head, op.spans[3 * (first + row) + 2])
        inverses[row] = 1 / softmax(weights, count, op.scale)
        weights[count] = 0  # The product below takes an even number of steps.
    for start in range(0, op.head_dim, PANEL):
        for row in range(0, rows, TILE_ROWS):
            weights, out = advance(scores, row * pitch), advance(mixed, row * PANEL)
            plain_tile(weights, pitch, rows - row, advance(values, start * size), count, out, PANEL)
        _write(op, first, rows, head, start, mixed, inverses)


@lean
def _pair_up(op: EncoderAttend, count: int, keys: FloatPointer, values: FloatPointer) -> None:
    """Round what `_lay_out` wrote, where it lies. Each panel takes half its space."""
    size = -(-count // PANEL) * PANEL
    for step in range(0, size * op.head_dim, 2 * PANEL):
        for at in range(step, step + PANEL, LANES):
            store(keys, at - step // 2, pairs(load(keys, at), load(keys, at + PANEL)))
    for run in range(0, -(-op.head_dim // PANEL) * size * PANEL, PANEL * PANEL):
        for at in range(run, run + LANES * PANEL, LANES):
            store(values, at - run // 2, pairs(load(values, at), load(values, at + LANES * PANEL)))


@lean
def _paired_softmax(scores: FloatPointer, count: int, size: int, scale: float) -> float:
    """As `softmax`, but the weights are in bfloat16, and take the first half of the row."""
    for at in range(count, size):
        scores[at] = -np.inf
    left = right = splat(-np.inf)
    for at in range(0, size, PANEL):
        left, right = maximum(left, load(scores, at)), maximum(right, load(scores, at + LANES))
    factor, sums = np.float32(scale * 1.4426950408889634), splat(0)
    shift = -factor * largest(maximum(left, right))
    for at in range(0, size, PANEL):
        left = rough_exp2(maximum(-72, fma(load(scores, at), factor, shift)))
        right = rough_exp2(maximum(-72, fma(load(scores, at + LANES), factor, shift)))
        store(scores, at // 2, pairs(left, right))
        sums = sums + (left + right)
    return total(sums)


@lean
def _attend_in_pairs(
    op: EncoderAttend, head: int, first: int, rows: int, keys: FloatPointer, values: FloatPointer
) -> None:
    count, width, words = op.spans[3 * first + 1], op.n_heads * op.head_dim, op.head_dim // 2
    size = -(-count // PANEL) * PANEL
    pitch = size + LANES
    scores = advance(values, size * (op.head_dim + PANEL))
    mixed = advance(scores, _BLOCK_ROWS * pitch)
    inverses = advance(mixed, _BLOCK_ROWS * PANEL)
    queries = advance(inverses, _BLOCK_ROWS)
    for row in range(rows):
        source = advance(op.qkv, (first + row) * 3 * width + head * op.head_dim)
        for at in range(0, words, 4):
            round_eight(advance(source, 2 * at), advance(queries, row * words + at))
    for key in range(0, size, PANEL):
        for row in range(0, rows, TILE_ROWS):
            panel, out = advance(keys, key * words), advance(scores, row * pitch + key)
            paired_tile(advance(queries, row * words), words, rows - row, panel, words, out, pitch)
    for row in range(rows):
        inverses[row] = 1 / _paired_softmax(advance(scores, row * pitch), count, size, op.scale)
    for start in range(0, op.head_dim, PANEL):
        for row in range(0, rows, TILE_ROWS):
            weights, out = advance(scores, row * pitch), advance(mixed, row * PANEL)
            panel = advance(values, start * size // 2)
            paired_tile(weights, pitch, rows - row, panel, size // 2, out, PANEL)
        _write(op, first, rows, head, start, mixed, inverses)


@lean
def encoder_attend(op: EncoderAttend, part: int, parts: int, keys: FloatPointer) -> None:
    """One part of the pairs of a head and a row."""
    pair, last_pair = share(op.n_heads * op.rows, part, parts)
    while pair < last_pair:
        head, first = divmod(pair, op.rows)
        start, count = op.spans[3 * first], op.spans[3 * first + 1]
        stop = min(start + count, first + last_pair - pair)
        values = advance(keys, -(-count // PANEL) * PANEL * op.head_dim)
        rows = advance(op.qkv, (3 * start * op.n_heads + head) * op.head_dim)
        _lay_out(op, rows, count, keys, values)
        if HAS_PAIRS and op.in_pairs:
            _pair_up(op, count, keys, values)
            for row in range(first, stop, _BLOCK_ROWS):
                _attend_in_pairs(op, head, row, min(_BLOCK_ROWS, stop - row), keys, values)
        else:
            for row in range(first, stop, _BLOCK_ROWS):
                _attend_block(op, head, row, min(_BLOCK_ROWS, stop - row), keys, values)
        pair += stop - first
