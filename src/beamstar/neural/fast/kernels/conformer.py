"""What a conformer adds to a transformer: depthwise convolutions, and relative positions."""

from typing import NamedTuple

from beamstar._support.jit import lean
from beamstar.neural.fast.kernels.microkernel import PANEL, TILE_ROWS, plain_tile
from beamstar.neural.fast.kernels.simd import (
    LANES,
    Count,
    FloatPointer,
    LongPointer,
    advance,
    exp,
    fma,
    load,
    maximum,
    share,
    splat,
    store,
)

NO_ACTIVATION, RELU, SILU = range(3)


class Depthwise(NamedTuple):
    """A convolution of each channel by itself, over time and frequency, padded with zeros."""

    rows: Count
    x: FloatPointer  # [frames, bins, channels], or [frames, bins] if `shared`
    spans: LongPointer  # [rows, 3]: the first frame of its input, their number, and its own place
    bins: int
    channels: int
    shared: int  # whether all channels read the same input
    kernel: FloatPointer  # [frame_taps, bin_taps, channels]
    bias: FloatPointer
    frame_taps: int
    bin_taps: int
    stride: int  # between bins
    activation: int
    out: FloatPointer  # [rows, bins / stride, channels]


@lean
def depthwise(op: Depthwise, part: int, parts: int, _: FloatPointer) -> None:
    """One part of the rows."""
    channels, out_bins = op.channels, -(-op.bins // op.stride)
    for row in range(*share(op.rows, part, parts)):
        start, count = op.spans[3 * row], op.spans[3 * row + 1]
        top = op.spans[3 * row + 2] - op.frame_taps // 2
        for out_bin in range(out_bins):
            out = advance(op.out, (row * out_bins + out_bin) * channels)
            left = out_bin * op.stride - op.bin_taps // 2
            for at in range(0, channels, LANES):
                store(out, at, load(op.bias, at))
            for frame in range(max(top, 0), min(top + op.frame_taps, count)):
                for bin in range(max(left, 0), min(left + op.bin_taps, op.bins)):
                    tap = advance(op.kernel, ((frame - top) * op.bin_taps + bin - left) * channels)
                    cell = (start + frame) * op.bins + bin
                    for at in range(0, channels, LANES):
                        x = splat(op.x[cell]) if op.shared else load(op.x, cell * channels + at)
                        store(out, at, fma(x, load(tap, at), load(out, at)))
            for at in range(0, channels if op.activation else 0, LANES):
                x = load(out, at)
                store(out, at, maximum(0, x) if op.activation == RELU else x / (1 + exp(0 - x)))


def relative_scratch_words(longest: int, head_dim: int) -> int:
    """What `relative_scores` needs."""
    return TILE_ROWS * (2 * head_dim + longest + 4 * PANEL)


@lean
def relative_scores(
    queries: FloatPointer,
    query_pitch: int,
    rows: int,
    head_dim: int,
    biases: FloatPointer,
    keys: FloatPointer,
    size: int,
    positions: FloatPointer,
    offset: int,
    scores: FloatPointer,
    pitch: int,
    scratch: FloatPointer,
) -> None:
    """One tile of Transformer-XL's scores (Dai et al. 2019), for `size` keys:

        scores[i, j] = (queries[i] + u) @ keys[j] + (queries[i] + v) @ positions[offset + j - i]

    `biases` holds `u` and `v`. `keys` and `positions` are [panels, head_dim, PANEL].
    """
    with_v, terms = advance(scratch, head_dim), advance(scratch, 2 * TILE_ROWS * head_dim)
    for row in range(rows):
        for at in range(0, head_dim, LANES):
            query = load(queries, row * query_pitch + at)
            store(scratch, 2 * row * head_dim + at, query + load(biases, at))
            store(with_v, 2 * row * head_dim + at, query + load(biases, head_dim + at))
    for key in range(0, size, PANEL):
        panel = advance(keys, key * head_dim)
        plain_tile(scratch, 2 * head_dim, rows, panel, head_dim, advance(scores, key), pitch)
    low, terms_pitch = (offset - rows + 1) // PANEL * PANEL, size + 3 * PANEL
    for place in range(low, offset + size, PANEL):
        panel, out = advance(positions, place * head_dim), advance(terms, place - low)
        plain_tile(with_v, 2 * head_dim, rows, panel, head_dim, out, terms_pitch)
    for row in range(rows):
        out, own = advance(scores, row * pitch), advance(terms, row * terms_pitch + offset - row)
        for key in range(0, size, LANES):
            store(out, key, load(out, key) + load(own, key - low))
