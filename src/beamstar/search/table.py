"""One model call's scores, and the few things that searches and constraints do with them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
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

_FEW = 8  # Up to this many tokens, a loop in Python checks them faster than NumPy.


class Candidates(NamedTuple):
    """One-token extensions of some prefixes."""

    rows: NDArray[np.int64]
    tokens: NDArray[np.int64]
    log_probs: NDArray[np.float64]  # of the token alone


@dataclass(slots=True)
class RowHints:
    """What a search needs to know of a row, and cannot read from its scores."""

    masked_end_score: float = -math.inf
    """The best end token's score, where a missing phrase has masked the end tokens."""
    word_boundary_tokens: NDArray[np.int64] | None = None
    """Where the prefix ends with a required word, the tokens that do not extend that word."""
    gain_without_end: float | None = None
    """Where the model renormalises, what the other scores gain if the end tokens are forbidden."""
    unboosted_best: tuple[int, float] | None = None
    """Under `boost`, the model's own best token, and its score less all partial-match bonuses."""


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

    With the shift, a model need not normalise its logits. An array that is not `owned` is copied
    before it is edited.
    """

    def __init__(
        self,
        values: Array,
        shift: NDArray[np.float64] | None = None,
        *,
        ceiling: float = 0.0,
        extras: Sequence[Extra] | None = None,
        owned: bool = True,
        hints: defaultdict[int, RowHints] | None = None,
    ) -> None:
        self.values = values
        self.shift = np.zeros(len(values)) if shift is None else shift
        self.ceiling = ceiling
        self.extras = extras
        self.owned = owned
        self.hints = defaultdict(RowHints) if hints is None else hints
        """By row. A Scorer that makes a table from another's passes these on."""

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
        rows, tokens, log_probs, is_valid = best_extensions(
            values, self.shift, peaks, first, totals, count, self.ceiling, ROUNDING
        )
        if not is_valid:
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
        is_valid = log_probs <= self.ceiling + ROUNDING
        if not is_valid.all():
            place = int(is_valid.argmin())
            raise BadScore(row, int(tokens[place]), float(log_probs[place]))
        return np.minimum(log_probs, self.ceiling)

    def best_word_boundary(self, row: int) -> list[int]:
        """The best of a row's `word_boundary_tokens`, if it has any."""
        tokens = self.hints[row].word_boundary_tokens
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
        if gain := self.hints[row].gain_without_end:
            self.shift[row] -= gain

    def add(self, row: int, tokens: Tokens, amounts: float | NDArray[np.floating]) -> None:
        """Add to the scores of some distinct tokens. None may pass `ceiling`."""
        if len(tokens):
            self._edit()[row, self._index(tokens)] += amounts

    def mask_end(self, row: int, end_ids: Sequence[int]) -> None:
        """Forbid the end tokens, and keep the best of their scores in the row's hints."""
        if len(end_ids):
            index, hints = self._index(end_ids), self.hints[row]
            best = float(self._read(row, index).max() - self.shift[row])
            hints.masked_end_score = max(best, hints.masked_end_score)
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
        """Forbid all but some tokens, and give those a score of 0."""
        values = self._edit()
        values[row] = -math.inf
        values[row, self._index(tokens)] = 0.0
        self.shift[row] = 0.0
        if self.hints[row].gain_without_end:
            self.hints[row].gain_without_end = 0.0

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

    Reading `values` discards these bounds, because the caller may raise a score. A row that holds
    NaN must have a shift of NaN.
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
