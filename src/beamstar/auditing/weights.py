"""Turning TF-IDF and BM25 weights back into counts.

A weight is `scale × idf × f(count)`, where a norm makes the scale differ by document. The idf needs
no file: it follows from how many rows use each column. So for the row (0.80, 0.27, 0.53) and the
idf (1.5, 1, 2), the quotients 0.53, 0.27 and 0.27 are in the ratio 2:1:1, which gives the counts.
Each common formula is tried on the first documents, and only the right one gives whole numbers.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.auditing.index import IndexedDocument

Float64s = NDArray[np.float64]
Shape = Literal["linear", "sublinear", "log1p", "bm25"]

IDF_FORMULAS: dict[str, Callable[[Float64s, int], Float64s]] = {
    "none": lambda df, n: np.ones(len(df)),
    "scikit-learn": lambda df, n: np.log((1 + n) / (1 + df)) + 1,
    "unsmoothed": lambda df, n: np.log(n / df) + 1,
    "atire": lambda df, n: np.log(n / df),  # Also gensim's and R's, in another base.
    "lucene": lambda df, n: np.log(1 + (n - df + 0.5) / (df + 0.5)),
    "robertson": lambda df, n: np.log(np.maximum((n - df + 0.5) / (df + 0.5), 1)),
    "bm25l": lambda df, n: np.log((n + 1) / (df + 0.5)),
    "bm25+": lambda df, n: np.log((n + 1) / df),
    "spark": lambda df, n: np.log((n + 1) / (df + 1)),
}
"""Each maps document frequencies and the number of documents to the idf."""

_BM25_CEILINGS = (1.0, 2.2, 2.5, 1.9, 2.6, 3.0)  # Lucene's, and k1 + 1 for the usual values of k1.
_RAREST = np.arange(1.0, 21.0)[:, np.newaxis]  # The counts that a document's rarest word may have.
_TOLERANCES = (2e-5, 2e-3, 3e-2)  # For float32; and for weights rounded to about 5 and 3 places.
_SAMPLE = 40
_STEPS = (0.1, 0.01, 0.001)  # So coarse a rounding makes any weights multiples of one another.


class Weighting(NamedTuple):
    idf: Mapping[str, float]
    shape: Shape = "linear"
    ceiling: float = 1.0  # BM25's f(count) is ceiling × count / (count + a constant of the row).
    step: float = 0.0  # What the weights were rounded to, if it is one of `_STEPS`.

    def counts(self, terms: Sequence[str], weights: Sequence[float]) -> list[int] | None:
        """The smallest whole counts that give these weights, if any do.

        A norm hides a factor that all of a document's counts share, so "no no" comes back as "no".
        """
        return self.fit(terms, weights)[0]

    def fit(self, terms: Sequence[str], weights: Sequence[float]) -> tuple[list[int] | None, int]:
        """The counts, and the index in `_TOLERANCES` of the tightest tolerance that they meet."""
        idf = np.array([self.idf.get(term, 0.0) for term in terms])
        known, counts = idf > 0, np.ones(len(terms), np.int64)  # An idf of 0 hides the count.
        if not known.any():
            return (None, len(_TOLERANCES)) if len(terms) else ([], 0)
        with np.errstate(all="ignore"):
            values = np.abs(np.array(weights))[known] / idf[known]
            low = high = self._candidates(values, values)
            whole = np.rint(low)
            if self.step:  # A rounded weight is a range. Large counts always fit, so try few.
                below, above = (values + side * self.step / idf[known] for side in (-0.5, 0.5))
                low, high = self._candidates(below, above)[:3], self._candidates(above, below)[:3]
                whole = whole[:3]
            errors = (np.maximum(low - whole, whole - high) / np.clip(whole, 1, 8)).max(axis=1)
        errors[~((whole >= 1) & (whole < 1e9)).all(axis=1)] = np.inf
        for level, tolerance in enumerate(_TOLERANCES):
            # Large counts fit anything loosely, so the looser tolerances try only the first rows.
            if len(fitting := np.flatnonzero(errors[: (None, 6, 2)[level]] < tolerance)):
                counts[known] = whole[fitting[0]]
                return counts.tolist(), level
        return None, len(_TOLERANCES)

    def _candidates(self, values: Float64s, units: Float64s) -> Float64s:
        """Rows of possible counts: without a norm, then for each count of the rarest word."""
        if self.shape == "bm25":
            values, units = (
                np.where(each < self.ceiling, each / (self.ceiling - each), np.nan)
                for each in (values, units)
            )
        relative = values / units.min()
        if self.shape == "bm25":
            return np.vstack([relative, _RAREST * relative])
        if self.shape == "linear":
            return np.vstack([values, _RAREST * relative])
        if self.shape == "sublinear":
            return np.exp(np.vstack([values, (1 + np.log(_RAREST)) * relative]) - 1)
        return np.expm1(np.vstack([values, np.log1p(_RAREST) * relative]))


def find_weighting(
    documents: Sequence[IndexedDocument],
    idfs: Mapping[str, Mapping[str, float]],
    is_sublinear: bool | None = None,
) -> tuple[str, Weighting] | None:
    """The idf, by name, and the term frequency that best give most of `documents` whole counts."""
    sample = [document for document in documents if len(document.terms) > 1][:_SAMPLE]
    sample, best, least = sample or list(documents[:_SAMPLE]), None, (np.inf, np.inf)
    step = _rounding(np.array([value for document in sample for value in document.values]))
    for name, idf in idfs.items():
        for weighting in (each._replace(step=step) for each in _weightings(idf, is_sublinear)):
            fits = [weighting.fit(document.terms, document.values) for document in sample]
            found = [counts for counts, _ in fits if counts]
            cost = sum(level for _, level in fits), sum(map(sum, found))
            if 2 * len(found) > len(sample) and cost < least:
                best, least = (name, weighting), cost
    return best


def _rounding(weights: Float64s) -> float:
    if not (weights % 1).any():
        return 0.0
    return next((s for s in _STEPS if np.allclose(np.rint(weights / s) * s, weights, 1e-7, 0)), 0.0)


def _weightings(idf: Mapping[str, float], is_sublinear: bool | None) -> Iterator[Weighting]:
    if is_sublinear is not None:
        yield Weighting(idf, "sublinear" if is_sublinear else "linear")
        return
    yield from (Weighting(idf, "linear"), Weighting(idf, "sublinear"), Weighting(idf, "log1p"))
    yield from (Weighting(idf, "bm25", ceiling) for ceiling in _BM25_CEILINGS)


def idf_from(frequencies: Mapping[str, int], documents: int, formula: str) -> dict[str, float]:
    df = np.fromiter(frequencies.values(), np.float64, len(frequencies))
    return dict(zip(frequencies, IDF_FORMULAS[formula](df, documents).tolist(), strict=True))
