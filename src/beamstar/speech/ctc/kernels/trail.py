"""The trail, in which prefixes share their texts: reading one, and freeing the dead ones."""

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean_kernel
from beamstar.speech.ctc.kernels.records import NONE, UNIT_END, WORD_END, BeamMemory, RecordArray


@lean_kernel
def compact(memory: BeamMemory, moved: NDArray[np.int32]) -> None:
    """Drop the trail's entries that no prefix leads to. `moved` is zeros, one for each entry."""
    counters, trail = memory.counters[0], memory.trail
    for place in range(counters.prefixes):
        moved[memory.prefixes[place].trail] = 1
    for place in range(counters.entries - 1, 0, -1):
        moved[trail[place].parent] |= moved[place]
    size, moved[0] = 1, 0
    for place in range(1, counters.entries):
        if moved[place]:
            moved[place], trail[size] = size, trail[place]
            trail[size].parent = moved[trail[size].parent]
            if trail[size].label in (WORD_END, UNIT_END):
                trail[size].previous = moved[trail[size].previous]
                for column in range(memory.contexts.shape[1]):
                    memory.contexts[size, column] = memory.contexts[place, column]
            size += 1
    counters.entries = size
    for place in range(counters.prefixes):
        prefix = memory.prefixes[place]
        prefix.trail, prefix.history, prefix.closed = (
            moved[prefix.trail],
            moved[prefix.history],
            NONE,
        )


@lean_kernel
def read_trail(
    trail: RecordArray, place: int, labels: NDArray[np.int32], times: NDArray[np.int32]
) -> tuple[int, int]:
    """Fill each label's [id, first frame] and each word's [start, stop] from their ends, with the
    text that leads to an entry. Returns where each then begins."""
    label, word = len(labels), len(times)
    while place > 0:
        if trail[place].label == WORD_END:
            word -= 1
            times[word, 0], times[word, 1] = trail[place].start, trail[place].stop
        elif trail[place].label != UNIT_END:
            label -= 1
            labels[label, 0], labels[label, 1] = trail[place].label, trail[place].start
        place = as_int(trail[place].parent)
    return label, word
