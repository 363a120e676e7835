"""Small matrix products on the calling thread.

BLAS would wake threads that then spin beside the engine's, and rounds by the number of rows.
"""

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import lean, lean_kernel

Floats = NDArray[np.float32]


def product(x: NDArray[np.floating], matrix: NDArray[np.floating]) -> Floats:
    """`x @ matrix` in float32. Zeros in `x` cost nothing."""
    out = np.zeros((len(x), matrix.shape[1]), np.float32)
    _add_products(_plain(x), _plain(matrix), out)
    return out


def _plain(array: NDArray[np.floating]) -> Floats:
    return np.require(array, np.float32, ("C", "W"))


@lean
def add_product(x: Floats, matrix: Floats, out: Floats) -> None:
    """`out += x @ matrix`, for one row."""
    for row in range(len(x)):
        factor = x[row]
        if factor != 0:
            for column in range(len(out)):
                out[column] += factor * matrix[row, column]


@lean_kernel
def _add_products(x: Floats, matrix: Floats, out: Floats) -> None:
    for row in range(len(x)):
        add_product(x[row], matrix, out[row])
