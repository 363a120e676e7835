"""Weight matrices, laid out once in the order in which products read them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.neural.fast.kernels.matmul import spread
from beamstar.neural.fast.kernels.microkernel import BFLOAT16, FLOAT32, INT8, PAIR_LIMIT, PANEL
from beamstar.neural.fast.kernels.simd import LANES, aligned

_CHUNK = 32 * PANEL  # rows converted at a time, to keep temporaries small
_ARENA = 32 << 20


class Packed(NamedTuple):
    """`x @ weight.T + bias`, with the outputs padded to whole panels."""

    form: int
    panels: NDArray[np.uint32]  # [panels, words]
    terms: NDArray[np.float32]  # [3, outputs]: the bias; for int8, the scale and the weights' sum


class Packer:
    """Packs one model's matrices side by side in large blocks, which can use huge pages."""

    def __init__(self, int8: bool) -> None:
        self.int8 = int8
        self._arena: NDArray[np.uint32] = np.empty(0, np.uint32)

    def pack(self, weight: NDArray[np.float32], bias: NDArray[np.float32] | None) -> Packed:
        """`weight` is [outputs, inputs]. If it was trained in bfloat16, half its bytes suffice."""
        outputs, inputs = weight.shape
        chunks = [weight[first : first + _CHUNK] for first in range(0, outputs, _CHUNK)]
        if self.int8:
            form, words = INT8, inputs * PANEL // 4
        elif any((chunk.view(np.uint32) & 0xFFFF).any() for chunk in chunks):
            form, words = FLOAT32, inputs * PANEL
        else:
            form, words = BFLOAT16, inputs * LANES
        count = -(-outputs // PANEL)
        panels = self._take(count * words).reshape(count, words)
        terms = np.zeros((3, count * PANEL), np.float32)
        if bias is not None:
            terms[0, :outputs] = bias
        for first, chunk in zip(range(0, outputs, _CHUNK), chunks, strict=True):
            rows: Any = np.zeros((len(chunk) + -len(chunk) % PANEL, inputs), np.float32)
            rows[: len(chunk)] = chunk
            if form == INT8:
                rows = _quantized(spread(rows), terms[1:, first : first + len(rows)])
            cells = rows.view(np.uint32).reshape(len(rows) // PANEL, PANEL, -1)
            if form == BFLOAT16:
                cells = cells[:, :LANES] >> 16 | cells[:, LANES:]
            target = panels[first // PANEL :][: len(cells)]
            target.reshape(len(cells), -1, cells.shape[1])[:] = cells.transpose(0, 2, 1)
        return Packed(form, panels, terms)

    def _take(self, words: int) -> NDArray[np.uint32]:
        if words > len(self._arena):
            self._arena = aligned((max(words, _ARENA // 4),), np.uint32)
        taken, self._arena = self._arena[:words], self._arena[words:]
        return taken


def _quantized(rows: NDArray[np.float32], terms: NDArray[np.float32]) -> NDArray[np.int8]:
    """Each output channel on a scale of its own. Fills in the scales and the sums."""
    reach = np.maximum(np.abs(rows).max(axis=1), np.abs(rows[:, ::2] + rows[:, 1::2]).max(axis=1))
    terms[0] = reach / (PAIR_LIMIT - 1)  # Rounding adds at most 1 to a pair.
    levels = np.rint(rows / np.maximum(terms[0], 1e-30)[:, None])
    terms[1] = levels.sum(axis=1) * terms[0]
    return levels.astype(np.int8)
