"""The best few of rows × vocabulary scores, in one pass that also checks them."""

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import lean, lean_kernel

PEAK_BLOCK = 256
"""Scores are passed over in blocks of this many."""
_NO_PEAKS = np.empty((0, 0), np.float32)


@lean
def _worse(keys: NDArray[np.float64], cells: NDArray[np.int64], i: int, j: int) -> bool:
    return keys[i] < keys[j] or (keys[i] == keys[j] and cells[i] > cells[j])


@lean
def _sink(keys: NDArray[np.float64], cells: NDArray[np.int64], size: int) -> None:
    """Restore a heap, worst on top, after its top was replaced."""
    parent = 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size and _worse(keys, cells, child + 1, child):
            child += 1
        if not _worse(keys, cells, child, parent):
            break
        keys[parent], keys[child] = keys[child], keys[parent]
        cells[parent], cells[child] = cells[child], cells[parent]
        parent = child


@lean
def _next_block(line: NDArray[np.floating], start: int, bar: np.floating) -> int:
    """The first whole block from `start` with NaN or a value over `bar`, else the line's tail."""
    while start + PEAK_BLOCK <= len(line):
        quiet = True
        for i in range(PEAK_BLOCK):  # No early exit and no negative index, so that it vectorises.
            quiet &= line[np.uint64(start + i)] <= bar
        if not quiet:
            break
        start += PEAK_BLOCK
    return start


def best_extensions(
    values: NDArray[np.floating],
    shift: NDArray[np.float64],
    peaks: NDArray[np.float32] | None,
    first: int,
    totals: NDArray[np.float64],
    count: int,
    ceiling: float,
    rounding: float,
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64], bool]:
    """See `Table.top`. If the flag is false, the one entry returned is a bad score."""
    count = min(count, len(totals) * values.shape[1])
    # Allocated here: a kernel that allocates makes Numba load a second's worth of modules.
    ints, floats = np.empty((3, count), np.int64), np.empty((2, count))
    peaks = _NO_PEAKS if peaks is None else peaks
    found = _select(values, shift, peaks, first, totals, ceiling, rounding, ints, floats)
    size = found if found >= 0 else 1
    return ints[0, :size], ints[1, :size], floats[0, :size], found >= 0


@lean_kernel
def _select(
    values: NDArray[np.floating],
    shift: NDArray[np.float64],
    peaks: NDArray[np.float32],
    first: int,
    totals: NDArray[np.float64],
    ceiling: float,
    rounding: float,
    ints: NDArray[np.int64],
    floats: NDArray[np.float64],
) -> int:
    """Returns how many entries it wrote, or -1 after writing one for a bad score."""
    rows, tokens, log_probs = ints[0], ints[1], floats[0]
    keys, cells = floats[1], ints[2]  # a heap; a cell is row * width + token
    width, count = values.shape[1], len(keys)
    for place in range(count):
        keys[place], cells[place] = -np.inf, 0
    for row in range(len(totals)):
        line, lift = values[first + row], shift[first + row]
        start = 0
        while start < width:
            # What is at or under the bar is sound and cannot enter the heap, rounding included.
            needed = min(keys[0] - totals[row], ceiling) + lift
            bar = values.dtype.type(needed - 1e-6 * (1 + abs(needed) + abs(totals[row])))
            if len(peaks):
                while start < width and peaks[first + row, start // PEAK_BLOCK] <= bar:
                    start += PEAK_BLOCK
            else:
                start = _next_block(line, start, bar)
            for token in range(start, min(start + PEAK_BLOCK, width)):
                if line[np.uint64(token)] <= bar:
                    continue
                log_prob = line[token] - lift
                if not (log_prob <= ceiling + rounding and log_prob < np.inf):
                    rows[0], tokens[0], log_probs[0] = row, token, log_prob
                    return -1
                key = totals[row] + min(log_prob, ceiling)
                if key > keys[0]:
                    keys[0], cells[0] = key, row * width + token
                    _sink(keys, cells, count)
            start += PEAK_BLOCK

    found = count
    for last in range(count - 1, -1, -1):  # The heap gives up its worst first.
        if keys[0] == -np.inf:
            found = last
        row, token = divmod(cells[0], width)
        rows[last], tokens[last] = row, token
        log_probs[last] = min(values[first + row, token] - shift[first + row], ceiling)
        keys[0], cells[0] = keys[last], cells[last]
        _sink(keys, cells, last)
    return found
