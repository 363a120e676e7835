"""The softmax over a transducer's tokens, which a search takes for every frame of every prefix."""

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import lean_kernel
from beamstar.neural.fast.kernels.simd import (
    LANES,
    bounded_exp,
    floats_at,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
)

_LOWEST = -60.0
"""A logit's least distance from the largest. Products would otherwise be subnormal, and slow."""


@lean_kernel
def softmax_columns(logits: NDArray[np.float32], start: int, stop: int) -> None:
    """Replace some columns of each row, in a C-contiguous array, with their softmax."""
    count = stop - start
    whole = count - count % LANES
    for row in range(len(logits)):
        x = floats_at(logits.ctypes.data + 4 * (row * logits.shape[1] + start))
        peaks, sums = splat(x[0]), splat(0)
        for at in range(0, whole, LANES):
            peaks = maximum(peaks, load(x, at))
        for at in range(whole, count):
            peaks = maximum(peaks, x[at])
        peak = largest(peaks)
        for at in range(0, whole, LANES):
            weights = bounded_exp(maximum(_LOWEST, load(x, at) - peak))
            store(x, at, weights)
            sums = sums + weights
        mass = np.float64(total(sums))
        for at in range(whole, count):
            x[at] = largest(bounded_exp(maximum(_LOWEST, x[at] - peak)))
            mass += x[at]
        for at in range(0, whole, LANES):
            store(x, at, load(x, at) * (1 / mass))
        for at in range(whole, count):
            x[at] /= mass
