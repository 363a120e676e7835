"""A Scorer that remembers another's best tokens, so that many beam searches share its calls."""

import math
import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from beamstar.search.scorer import Input, Scorer, State
from beamstar.search.table import Candidates, RowHints, Table, Tokens
from beamstar.steering.wrapper import Wrapper


class _CacheEntry:
    """What is known of one prefix."""

    def __init__(self) -> None:
        self.children: dict[int, State] = {}
        self.tokens: NDArray[np.int64] | None = None  # in order of id, as ties are broken
        self.log_probs = np.empty(0)
        self.hints = RowHints()


class Memo(Wrapper):
    """Serves one input at a time, under one `max_length`, to beams up to `width` wide.

    It holds every state of that input until `set_input` is called again.
    """

    def __init__(self, inner: Scorer, width: int) -> None:
        super().__init__(inner)
        ends = len(inner.end_ids)
        self.count = max(2, 1 + ends) * width + ends  # `min_length` may ban the ends among them.
        self.requested_rows: list[int] = []  # the rows of each call
        self.calls: list[tuple[int, float]] = []  # the rows and seconds of each call of `inner`
        self.seconds = 0.0  # spent on those calls and on remembering their answers
        self._root: State = None
        self._width = 0

    def set_input(self, input: Input) -> None:
        """Forget the last input."""
        self._root = (self.inner.start([input])[0], _CacheEntry())

    def start(self, inputs: Sequence[Input]) -> list[State]:
        return [self._root for _ in inputs]

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        for (inner, entry), token in zip(states, tokens, strict=True):
            if token not in entry.children:
                entry.children[token] = (self.inner.advance([inner], [token])[0], _CacheEntry())
        return [entry.children[token] for (_, entry), token in zip(states, tokens, strict=True)]

    def table(self, states: Sequence[State], room: Sequence[int]) -> Table:
        self.requested_rows.append(len(states))
        if new := [row for row, (_, entry) in enumerate(states) if entry.tokens is None]:
            began = time.perf_counter()
            table = self.inner.table([states[row][0] for row in new], [room[row] for row in new])
            self.calls.append((len(new), time.perf_counter() - began))
            self._width = table.width
            for at, row in enumerate(new):
                self._remember(states[row], table, at, room[row])
            self.seconds += time.perf_counter() - began
        size = max(max(len(entry.log_probs) for _, entry in states), 1)
        values, tokens = np.full((len(states), size), -math.inf), np.full((len(states), size), -1)
        for row, (_, entry) in enumerate(states):
            known = len(entry.log_probs)
            values[row, :known], tokens[row, :known] = entry.log_probs, entry.tokens
        sparse = _SparseTable(values, tokens, self._width, self.max_log_prob)
        sparse.hints.update((row, entry.hints) for row, (_, entry) in enumerate(states))
        return sparse

    def _remember(self, state: State, table: Table, at: int, room: int) -> None:
        best = table.top(at, np.zeros(1), self.count).tokens
        entry, boundary = state[1], table.best_word_boundary(at)
        progress = self.constraint_progress(state)
        needed = [*progress.wanted, *boundary]
        if guide := progress.guide:
            needed += [
                *guide.forced_tokens()[:1],
                *(guide.completion(room - 1) or self.end_ids)[:1],
            ]
            needed += self.end_ids
        entry.tokens = np.union1d(best, np.array(needed, int))
        entry.log_probs, entry.hints = table.pick(at, entry.tokens), table.hints[at]
        entry.hints.word_boundary_tokens = np.array(boundary) if boundary else None


class _SparseTable(Table):
    """Holds only some tokens of each row, listed in `tokens`, and only what beam search calls."""

    def __init__(
        self, values: NDArray[np.float64], tokens: NDArray[np.int64], width: int, ceiling: float
    ) -> None:
        super().__init__(values, ceiling=ceiling)
        self.tokens, self._width = tokens, width

    @property
    def width(self) -> int:
        return self._width

    def top(self, first: int, totals: NDArray[np.float64], count: int) -> Candidates:
        found = super().top(first, totals, count)
        return found._replace(tokens=self.tokens[first + found.rows, found.tokens])

    def pick(self, row: int, tokens: Sequence[int] | NDArray[np.integer]) -> NDArray[np.float64]:
        known = dict(zip(self.tokens[row].tolist(), self.values[row].tolist(), strict=True))
        return np.array([known.get(token, -math.inf) for token in tokens]) - self.shift[row]

    def ban(self, row: int, tokens: Tokens) -> None:
        self.values[row, np.isin(self.tokens[row], tokens)] = -math.inf

    def allow(self, row: int, tokens: Tokens) -> None:
        self.values[row, ~np.isin(self.tokens[row], tokens)] = -math.inf
