"""Attention in an encoder, where all the rows of one input see the same keys.

That makes it two matrix products with a softmax between them. For each head of each input, the keys
and the values are laid out as panels, and the rows go through them a block at a time.
"""

from typing import NamedTuple

from beamstar._support.jit import lean
from beamstar.neural.fast.kernels.attention import add_bias, softmax
from beamstar.neural.fast.kernels.conformer import relative_scores
from beamstar.neural.fast.kernels.microkernel import PANEL, TILE_ROWS, plain_tile
from beamstar.neural.fast.kernels.simd import (
    LANES,
    Count,
    FloatPointer,
    LongPointer,
    advance,
    load,
    share,
    splat,
    store,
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


def scratch_words(longest: int, head_dim: int) -> int:
    """What `encoder_attend` needs: a head's keys and values, and a block's scores and outputs."""
    return (longest + 3 * PANEL) * (2 * head_dim + PANEL + _BLOCK_ROWS) + _BLOCK_ROWS * (PANEL + 1)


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
        for row in range(rows):
            out = advance(op.out, (first + row) * width + head * op.head_dim + start)
            for at in range(0, min(PANEL, op.head_dim - start), LANES):
                store(out, at, load(mixed, row * PANEL + at) * inverses[row])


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
        for row in range(first, stop, _BLOCK_ROWS):
            _attend_block(op, head, row, min(_BLOCK_ROWS, stop - row), keys, values)
        pair += stop - first
