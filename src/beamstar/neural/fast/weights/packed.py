"""A weight matrix in the order in which products read it. `kernels/microkernel.py` explains it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.fast.graph import aligned
from beamstar.neural.fast.kernels import int8, packing
from beamstar.neural.fast.kernels.microkernel import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FORMATS,
    INT8,
    LINE,
    PANEL,
    STREAMS,
    step_words,
)
from beamstar.neural.fast.kernels.simd import LANES
from beamstar.neural.fast.layers import Tensor
from beamstar.neural.fast.positions import Float32s

_DTYPES = {FLOAT32: np.float32, BFLOAT16: np.uint16, FLOAT16: np.float16, INT8: np.uint32}
_STORED = {np.dtype(_DTYPES[format]): format for format in FORMATS if format != INT8}
_SKEW = 17 * LINE
"""Words between the planes, so that they do not all fall on the same cache sets."""
_ARENA_WORDS = 8 << 20
"""Matrices stand side by side in blocks of this size, which can use huge pages."""


class Packed(NamedTuple):
    """Its outputs are padded to whole panels."""

    format: int
    planes: NDArray[np.uint32]  # [STREAMS, words]
    terms: Float32s  # [panels, 2, PANEL]: the bias, and for int8 the scale

    @property
    def panel_words(self) -> int:
        """The size of a panel in one plane."""
        return (self.planes.shape[1] - _SKEW) // len(self.terms)

    def with_bias(self, bias: Float32s) -> "Packed":
        terms = self.terms.copy()
        terms[:, 0] = np.pad(bias, (0, -len(bias) % PANEL)).reshape(-1, PANEL)
        return self._replace(terms=terms)

    def rows(self, ids: NDArray[np.int64]) -> Float32s:
        """Some rows of an exact matrix, so that one copy serves as embedding and output layer."""
        panel, place = np.divmod(ids, PANEL)
        if self.format == BFLOAT16:
            place = place % LANES * 2 + place // LANES
        return as_float32(self._cells()[panel, place]).reshape(len(ids), -1)

    def unpacked(self) -> Float32s:
        """The whole of an exact matrix, with its padding."""
        return self.rows(np.arange(len(self.terms) * PANEL))

    def select(self, outputs: NDArray[np.int64]) -> "Packed":
        """Some outputs of an int8 matrix."""
        assert self.format == INT8
        count = -(-len(outputs) // PANEL)
        panel, place = np.divmod(np.resize(outputs, (count, PANEL)), PANEL)
        planes = aligned((STREAMS, count * self.panel_words + _SKEW), np.uint32)
        cut = Packed(INT8, planes, np.ascontiguousarray(self.terms[panel, :, place].swapaxes(1, 2)))
        cut._cells()[:] = self._cells()[panel, place]
        return cut

    def _cells(self) -> Tensor:
        """A view as [panels, PANEL, steps / STREAMS, STREAMS]."""
        cells = self.planes[:, :-_SKEW].view(_DTYPES[self.format])
        return cells.reshape(STREAMS, len(self.terms), -1, PANEL).transpose(1, 3, 2, 0)


class Packer:
    """Packs one model's matrices."""

    def __init__(self) -> None:
        self._arena: NDArray[np.uint32] = np.empty(0, np.uint32)

    def pack(self, matrix: Tensor, in_bytes: bool, rounds: bool = False) -> Packed:
        """`matrix` is [outputs, inputs]. It gets int8, or bfloat16 if it `rounds`, or else the
        smallest exact format."""
        matrix = _contiguous(matrix) if matrix.dtype in _STORED else as_float32(matrix)
        stored, (outputs, inputs) = _STORED[matrix.dtype], matrix.shape
        terms = np.zeros((-(-outputs // PANEL), 2, PANEL), np.float32)
        scratch = aligned((packing.scratch_words(inputs),), np.float32)
        steps = int8.padded(inputs) // 4 if in_bytes else inputs
        exact = [BFLOAT16, FLOAT16, FLOAT32] if stored == FLOAT32 or rounds else [stored]
        for format in [INT8] if in_bytes else [format for format in exact if format in FORMATS]:
            words = len(terms) * steps * step_words(format) + STREAMS * _SKEW
            if words > len(self._arena):
                self._arena = aligned((max(words, _ARENA_WORDS),), np.uint32)
            planes, address = self._arena[:words].reshape(STREAMS, -1), matrix.ctypes.data
            if packing.pack(
                address, stored, (outputs, inputs), format, rounds, planes, terms, scratch
            ):
                break
        self._arena = self._arena[words:]
        return Packed(format, planes, terms)


def as_float32(tensor: Tensor) -> Float32s:
    if tensor.dtype == np.uint16:
        return np.left_shift(tensor, 16, dtype=np.uint32, order="C").view(np.float32)
    return np.ascontiguousarray(tensor, np.float32)


def _contiguous(matrix: Tensor) -> Tensor:
    """A transposed matrix is copied in strips, which NumPy does several times as fast."""
    if matrix.flags.c_contiguous:
        return matrix
    copy = np.empty(matrix.shape, matrix.dtype)
    for first in range(0, matrix.shape[1], 64):
        copy[:, first : first + 64] = matrix[:, first : first + 64]
    return copy
