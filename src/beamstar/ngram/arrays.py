"""Names for the kinds of array that this package passes around, and cutting one into blocks."""

from collections.abc import Callable
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.integer]
Floats: TypeAlias = NDArray[np.floating]
Bytes: TypeAlias = NDArray[np.uint8]
Span: TypeAlias = tuple[int, int]
"""A half-open range: (start, stop)."""

unsigned = cast(Callable[[object], int], np.uint64)
"""Marks an index in a kernel as never negative, which spares Numba a check on every access."""


def spans(length: int, step: int) -> list[Span]:
    """`range(length)` in spans of `step`; the last may be shorter."""
    return [(start, min(start + step, length)) for start in range(0, length, step)]
