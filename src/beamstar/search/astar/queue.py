"""A*'s queue, in arrays: one expansion can add a whole vocabulary of prefixes."""

import numpy as np
from numpy.typing import NDArray

from beamstar.search.options import Prune

ENTRY = np.dtype(
    [
        ("priority", np.float64),  # the score that the prefix is estimated to reach
        ("bound", np.float64),  # the score that it is proved not to pass
        ("log_prob", np.float64),
        ("token_log_prob", np.float64),
        ("length", np.int32),
        ("token", np.int32),
        ("parent", np.int64),
    ]
)


class Queue:
    """Unexpanded prefixes, at most `capacity` of them, oldest first. Ties go to the older."""

    def __init__(self, capacity: int, prune: Prune) -> None:
        self.capacity, self.prune = capacity, prune
        self.entries = np.empty(0, ENTRY)
        self.pruned_bound = -np.inf  # bounds the score of everything dropped

    def add(self, batches: list[NDArray[np.void]], cutoff: float) -> NDArray[np.void]:
        """Add entries and drop those that cannot pass `cutoff`. Returns what did not fit."""
        self.entries = np.concatenate([self.entries, *batches])
        self._drop(self.entries["priority"] <= cutoff)
        if len(self.entries) <= self.capacity:
            return self.entries[:0]
        return self._drop(~_largest(self._worth(), self.capacity))

    def pop(self, count: int) -> NDArray[np.void]:
        """Take the `count` entries of highest priority, best first."""
        chosen = _largest(self.entries["priority"], count)
        taken, self.entries = self.entries[chosen], self.entries.compress(~chosen)
        return taken[np.argsort(-taken["priority"], kind="stable")]

    def bound(self) -> float:
        """A bound on every sequence that starts with a prefix that was dropped or still waits."""
        return float(self.entries["bound"].max(initial=self.pruned_bound))

    def _worth(self) -> NDArray[np.float64]:
        """What pruning keeps the most of (Fillmore, Goldberg and Zhu 2008)."""
        priority, length = self.entries["priority"], self.entries["length"]
        if self.prune == "normalized":
            return self.entries["log_prob"] / length
        if self.prune == "shortest":
            return length + (priority - priority.min()) / (np.ptp(priority) + 1)
        return priority

    def _drop(self, mask: NDArray[np.bool_]) -> NDArray[np.void]:
        dropped = self.entries.compress(mask)
        if len(dropped):
            self.pruned_bound = max(self.pruned_bound, dropped["bound"].max())
            self.entries = self.entries.compress(~mask)
        return dropped


def _largest(values: NDArray[np.float64], count: int) -> NDArray[np.bool_]:
    """A mask of the `count` largest values, with ties going to the earlier."""
    if len(values) <= count:
        return np.ones(len(values), np.bool_)
    least = np.partition(values, -count)[-count]
    mask = values > least
    mask[np.flatnonzero(values == least)[: count - np.count_nonzero(mask)]] = True
    return mask
