"""When each token was said, by dynamic time warping over the decoder's cross-attention."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

POSITION_SECONDS = 0.02
"""The time from one position of the encoder's output to the next."""


def token_edges(
    heads: Sequence[NDArray[np.float32]], positions: int, tokens: int
) -> NDArray[np.float64]:
    """The second at which each token starts, and then that at which the last ends."""
    starts = warp(similarity(heads, positions))
    return POSITION_SECONDS * np.append(starts, [positions] * (tokens + 1 - len(starts)))


def similarity(heads: Sequence[NDArray[np.float32]], positions: int) -> NDArray[np.float32]:
    """[tokens, positions]: how much more a token attends to a position than other tokens do."""
    total = np.zeros((len(heads[0]), positions), np.float32)
    for head in heads:
        weights = head[:, :positions] / (head[:, :positions].sum(axis=1, keepdims=True) + 1e-20)
        total += (weights - weights.mean(axis=0)) / (weights.std(axis=0) + 1e-20)
    return total / len(heads)


def warp(scores: NDArray[np.float32]) -> NDArray[np.int64]:
    """The first position of each token, on the monotonic path with the highest sum of scores.

    A token shares its last position with the next, so it may take no time.
    """
    sums = np.cumsum(scores, axis=1, dtype=np.float64)
    entries = np.full(scores.shape, -np.inf)  # a token's worth if it starts there, less its sums
    entries[0, 0] = 0
    for token in range(1, len(scores)):
        before = np.maximum.accumulate(entries[token - 1]) + sums[token - 1]
        entries[token] = before - sums[token] + scores[token]
    starts, last = np.zeros(len(scores), np.int64), scores.shape[1] - 1
    for token in range(len(scores) - 1, 0, -1):
        last = starts[token] = entries[token, : last + 1].argmax()
    return starts


def peaks(heads: Sequence[NDArray[np.float32]], positions: int) -> NDArray[np.float64]:
    """The second that each token attends to most, apart from what all tokens attend to."""
    weights = np.mean([head[:, :positions] for head in heads], axis=0)
    return POSITION_SECONDS * (weights - weights.mean(axis=0)).argmax(axis=1)
