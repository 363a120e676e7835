"""The exact probability of one text: the forward algorithm, over every way to spell it.

A position is a place in the text, and an arc is a label that can be written there. "hi " has, with
the labels h, i, hi and a space:

    0 --h--> 1 --i--> 2 --space--> 3        0 --hi--> 2        a space loops at 0 and at 3

At each frame, a path has either just written an arc's label, or a blank at a position.
"""

import math

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.ngram.text import encode
from beamstar.speech.ctc.alphabet import SPACE, LabelTable

MAX_CELLS = 2**25
"""The most frames times bytes of text, about two minutes of speech: the cost is their product."""

_NO_ARC = -1
_SOURCE, _LABEL, _TARGET = range(3)


def text_log_prob(labels: LabelTable, probabilities: NDArray[np.float64], text: str) -> float:
    """The log of the summed probability of all paths that write `text`."""
    spelled = np.frombuffer(encode(f"{text} " if text else ""), np.uint8)
    arcs = np.empty((3, 4 * len(spelled) + 4), np.int64)
    if (count := _find_arcs(labels, spelled, arcs)) > arcs.shape[1]:
        _find_arcs(labels, spelled, arcs := np.empty((3, count), np.int64))
    arcs = arcs[:, np.argsort(arcs[_TARGET, :count], kind="stable")].copy()
    first_in = np.searchsorted(arcs[_TARGET], np.arange(len(spelled) + 2))
    on_arc, on_blank = np.zeros((2, count)), np.zeros((2, len(spelled) + 1))
    blank = probabilities[:, labels.is_blank].sum(axis=1)
    return _forward(probabilities, blank, arcs, first_in, on_arc, on_blank)


@lean
def _past_word_end(text: NDArray[np.uint8], place: int) -> int:
    """Where a word's end leads from a place. At the start of a word it writes nothing."""
    if place == 0 or text[place - 1] == SPACE:
        return place
    return place + 1 if text[place] == SPACE else _NO_ARC


@lean_kernel
def _find_arcs(labels: LabelTable, text: NDArray[np.uint8], arcs: NDArray[np.int64]) -> int:
    """Fill in as many arcs as fit, and return how many there are."""
    count, offsets = 0, labels.pieces.offsets
    for source in range(len(text) + 1):
        for label in range(len(labels.is_blank)):
            place = as_int(_NO_ARC) if labels.is_blank[label] else source
            if labels.ends_word_before[label]:
                place = _past_word_end(text, place)
            for byte in labels.pieces.text[offsets[label] : offsets[label + 1]]:
                place = place + 1 if 0 <= place < len(text) and text[place] == byte else _NO_ARC
            if place != _NO_ARC and labels.ends_word_after[label]:
                place = _past_word_end(text, place)
            if place != _NO_ARC and count < arcs.shape[1]:
                arcs[_SOURCE, count], arcs[_LABEL, count], arcs[_TARGET, count] = (
                    source,
                    label,
                    place,
                )
            count += place != _NO_ARC
    return count


@lean_kernel
def _forward(
    probabilities: NDArray[np.float64],
    blank: NDArray[np.float64],
    arcs: NDArray[np.int64],
    first_in: NDArray[np.int64],
    on_arc: NDArray[np.float64],
    on_blank: NDArray[np.float64],
) -> float:
    """Each frame's probabilities are scaled to sum to 1, and the scales are kept as a logarithm."""
    last, log_scale, scale, now = on_blank.shape[1] - 1, 0.0, 1.0, 0
    on_blank[0, 0] = 1.0
    for frame in range(len(probabilities)):
        total = 0.0
        for place in range(last + 1):
            arrived = on_blank[now, place]
            for arc in range(first_in[place], first_in[place + 1]):
                arrived += on_arc[now, arc]
                source, label = arcs[_SOURCE, arc], arcs[_LABEL, arc]
                entering = on_arc[now, arc] + on_blank[now, source]
                for before in range(first_in[source], first_in[source + 1]):
                    if arcs[_LABEL, before] != label:  # The same label again would be a repeat.
                        entering += on_arc[now, before]
                on_arc[1 - now, arc] = _unless_tiny(entering * scale * probabilities[frame, label])
                total += on_arc[1 - now, arc]
            on_blank[1 - now, place] = _unless_tiny(arrived * scale * blank[frame])
            total += on_blank[1 - now, place]
        if total == 0:
            return -math.inf
        log_scale, scale, now = log_scale - math.log(scale), 1 / total, 1 - now
    total = 0.0
    for place in range(max(last - 1, 0), last + 1):  # With or without a space at the end.
        total += on_blank[now, place]
        for arc in range(first_in[place], first_in[place + 1]):
            total += on_arc[now, arc]
    return log_scale + math.log(total) if total else -math.inf


@lean
def _unless_tiny(value: float) -> float:
    """Processors are many times slower on numbers near the least float."""
    return value if value > 1e-250 else 0.0
