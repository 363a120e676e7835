"""One model call's scores, and the few things that searches and constraints do with them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamstar.errors import BeamstarError

Tokens: TypeAlias = Sequence[int] | NDArray[np.integer] | NDArray[np.bool_]
"""Token ids, or a mask over the vocabulary."""

Extra: TypeAlias = Any
"""What a model gives with a row of scores, such as attention. Searches only carry it."""

Array: TypeAlias = Any
"""A NumPy array, or in a subclass of `Table`, a tensor on the model's device."""

ROUNDING = 1e-4
"""A score this little above the scorer's maximum is rounding, and is read as the maximum."""

_FEW = 8  # Python checks this many tokens sooner than NumPy does.


class Candidates(NamedTuple):
    """One-token extensions of some prefixes."""

    rows: NDArray[np.int64]
    tokens: NDArray[np.int64]
    log_probs: NDArray[np.float64]  # of the token alone


class BadScore(BeamstarError):
    """A row holds something that is no log-probability. The search adds the step and the prefix."""

    def __init__(self, row: int, token: int, value: float) -> None:
        cause = f"the model gave {'NaN' if math.isnan(value) else f'{value:+g}'} for token {token}"
        if math.isfinite(value):
            cause += (
                ", which is no log-probability: take the logarithm of probabilities, "
                "or the log-softmax of logits"
            )
        super().__init__(cause)
        self.row = row


class Table:
    """The log-probabilities `values - shift[:, None]`, [rows, vocabulary], in host memory.

    The shift spares a model a pass over its logits. Edits never touch an array that is not `owned`.
    """

    def __init__(
        self,
        values: Array,
        shift: NDArray[np.float64] | None = None,
        *,
        ceiling: float = 0.0,
        extras: Sequence[Extra] | None = None,
        owned: bool = True,
    ) -> None:
        self.values = values
        self.shift = np.zeros(len(values)) if shift is None else shift
        self.ceiling = ceiling
        self.extras = extras
        self.owned = owned
        self.withheld: dict[int, float] = {}
        """By row, the best score among the tokens given to `withhold`."""
        self.closers: dict[int, NDArray[np.int64]] = {}
        """For a row that ends on a required word, the tokens that keep that word whole."""
        self.gain_without_end: NDArray[np.float64] | None = None
        """By row, what renormalising adds to the other scores if the end tokens are forbidden."""

    @staticmethod
    def checked(
        answer: ArrayLike, rows: int, ceiling: float, extras: Sequence[Extra] | None = None
    ) -> "Table":
        """A table over what a user's model returned. Values are checked as they are read."""
        try:
            values = np.asarray(answer)
            if values.dtype != np.float32:
                values = values.astype(np.float64, casting="same_kind", copy=False)
        except (TypeError, ValueError, RuntimeError) as error:
            raise BeamstarError(f"the model did not return an array of numbers: {error}") from None
        if values.ndim != 2 or len(values) != rows or not values.shape[1]:
            raise BeamstarError(
                f"the model returned shape {values.shape}; expected ({rows}, vocabulary), "
                "one row for each prefix"
            )
        if extras is not None and len(extras) != rows:
            raise BeamstarError(f"the model returned {len(extras)} extras for {rows} rows")
        return Table(np.ascontiguousarray(values), ceiling=ceiling, extras=extras, owned=False)

    @property
    def width(self) -> int:
        """The size of the vocabulary."""
        return int(self.values.shape[1])

    def top(self, first: int, totals: NDArray[np.float64], count: int) -> Candidates:
        """The `count` best extensions of the rows from `first` on, whose prefixes have `totals`.

        They come best first, ties in order of row and token, and none is -inf. Rows are numbered
        from `first`.
        """
        from beamstar.search.top_k import best_extensions

        values, peaks = self._with_peaks()
        rows, tokens, log_probs, sound = best_extensions(
            values, self.shift, peaks, first, totals, count, self.ceiling, ROUNDING
        )
        if not sound:
            raise BadScore(first + int(rows[0]), int(tokens[0]), float(log_probs[0]))
        return Candidates(rows, tokens, log_probs)

    def top_above(
        self, first: int, totals: NDArray[np.float64], count: int, floor: float
    ) -> Candidates:
        """`top`, less the extensions whose total is not above `floor`."""
        top = self.top(first, totals, count)
        kept = np.count_nonzero(totals[top.rows] + top.log_probs > floor)
        return Candidates(top.rows[:kept], top.tokens[:kept], top.log_probs[:kept])

    def above(self, row: int, floor: float) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The tokens of a row that score more than `floor`, and their scores."""
        floor = min(floor, self.ceiling) - ROUNDING
        tokens = np.flatnonzero(~(self.values[row] <= np.float64(floor + self.shift[row])))
        return tokens, self.pick(row, tokens)

    def pick(self, row: int, tokens: Sequence[int] | NDArray[np.integer]) -> NDArray[np.float64]:
        """The scores of some tokens of a row."""
        log_probs = self._read(row, self._index(tokens)) - self.shift[row]
        sound = log_probs <= self.ceiling + ROUNDING
        if not sound.all():
            place = int(sound.argmin())
            raise BadScore(row, int(tokens[place]), float(log_probs[place]))
        return np.minimum(log_probs, self.ceiling)

    def best_closer(self, row: int) -> list[int]:
        """The best of a row's `closers`, if it has any."""
        tokens = self.closers.get(row)
        return [] if tokens is None else [int(tokens[self.pick(row, tokens).argmax()])]

    def dense(self) -> NDArray[np.floating]:
        """Every score, in a new array on the host."""
        return self.values - self.shift[:, None].astype(self.values.dtype)

    def ban(self, row: int, tokens: Tokens) -> None:
        """Forbid some tokens. The rest are not renormalised."""
        if len(tokens):
            self._edit()[row, self._index(tokens)] = -math.inf

    def ban_early_end(self, row: int, end_ids: Sequence[int]) -> None:
        """Forbid the end tokens, for a minimum length."""
        self.ban(row, end_ids)
        if self.gain_without_end is not None:
            self.shift[row] -= self.gain_without_end[row]

    def add(self, row: int, tokens: Tokens, amounts: float | NDArray[np.floating]) -> None:
        """Add to the scores of some distinct tokens. None may pass `ceiling`."""
        if len(tokens):
            self._edit()[row, self._index(tokens)] += amounts

    def withhold(self, row: int, tokens: Sequence[int]) -> None:
        """Forbid some tokens, and remember how much the model wanted them."""
        if len(tokens):
            index = self._index(tokens)
            best = float(self._read(row, index).max() - self.shift[row])
            self.withheld[row] = max(best, self.withheld.get(row, -math.inf))
            self._edit()[row, index] = -math.inf

    def allow(self, row: int, tokens: Tokens) -> None:
        """Forbid all but some tokens."""
        values, index = self._edit(), self._index(tokens)
        if isinstance(index, np.ndarray) and index.dtype == np.bool_:
            np.copyto(values[row], -math.inf, where=~index)
            return
        kept = values[row, index]
        values[row] = -math.inf
        values[row, index] = kept

    def force(self, row: int, tokens: Tokens) -> None:
        """Forbid all but some tokens, and make those free."""
        values = self._edit()
        values[row] = -math.inf
        values[row, self._index(tokens)] = 0.0
        self.shift[row] = 0.0
        if self.gain_without_end is not None:
            self.gain_without_end[row] = 0.0

    def renormalize(self) -> None:
        """Make each row that has any probability sum to 1."""
        peak = self.values.max(axis=1)
        rows = np.flatnonzero(np.isfinite(peak))
        mass = np.exp(self.values[rows] - peak[rows, None]).sum(axis=1, dtype=np.float64)
        self.shift[rows] = peak[rows] + np.log(mass)

    def _with_peaks(self) -> tuple[Array, NDArray[np.float32] | None]:
        return self.values, None

    def _read(self, row: int, index: Array) -> NDArray[np.float64]:
        return self.values[row, index].astype(np.float64)

    def _edit(self) -> Array:
        if not self.owned:
            self.values, self.owned = self.values.copy(), True
        return self.values

    def _index(self, tokens: Tokens) -> Array:
        index = np.asarray(tokens)
        if index.dtype == np.int64 and 0 < index.size <= _FEW and index.ndim == 1:
            if all(0 <= token < self.width for token in index.tolist()):
                return index
        elif index.dtype == np.bool_:
            if len(index) != self.width:
                raise BeamstarError(f"a mask of {len(index)} for a vocabulary of {self.width}")
            return index
        index = index.astype(np.int64, copy=False)
        outside = index[(index < 0) | (index >= self.width)]
        if len(outside):
            raise BeamstarError(f"token {outside[0]} is outside the vocabulary of {self.width}")
        return index


class PeakedTable(Table):
    """A `Table` with a bound on each block of `PEAK_BLOCK` values, so that `top` reads few of them.

    Whoever takes `values` may raise one, so that drops the peaks. A row that holds NaN must have a
    shift of NaN.
    """

    def __init__(
        self, values: NDArray[np.float32], shift: NDArray[np.float64], peaks: NDArray[np.float32]
    ) -> None:
        super().__init__(values, shift)
        self._peaks: NDArray[np.float32] | None = peaks

    @property
    def values(self) -> Array:
        self._peaks = None
        return self._values

    @values.setter
    def values(self, values: Array) -> None:
        self._values, self._peaks = values, None

    @property
    def width(self) -> int:
        return int(self._values.shape[1])

    def ban(self, row: int, tokens: Tokens) -> None:
        peaks = self._peaks
        super().ban(row, tokens)
        self._peaks = peaks

    def _with_peaks(self) -> tuple[Array, NDArray[np.float32] | None]:
        return self._values, self._peaks

    def _read(self, row: int, index: Array) -> NDArray[np.float64]:
        return self._values[row, index].astype(np.float64)
