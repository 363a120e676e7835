"""What a fitted scikit-learn vectorizer, or each step of a pipeline, says about its matrix."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from beamstar.auditing.index import HashedColumns, Hashing, Index
from beamstar.errors import BeamstarError

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def _steps(estimator: "BaseEstimator") -> Iterator["BaseEstimator"]:
    """A pipeline's steps, those of pipelines within it too, or else the estimator alone."""
    if not hasattr(estimator, "steps"):
        yield estimator
        return
    for _, step in estimator.steps:
        if step not in (None, "passthrough"):
            yield from _steps(step)


def is_vectorizer(candidate: object) -> bool:
    return hasattr(candidate, "get_params")


class _ByColumn(Mapping[str, float]):
    """The idf of a million hashed columns, without a million strings."""

    def __init__(self, values: NDArray[np.float64]) -> None:
        self._values = values

    def __getitem__(self, term: str) -> float:
        return float(self._values[int(term[1:])])

    def __iter__(self) -> Iterator[str]:
        return iter(HashedColumns(len(self)))

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        """It is part of the audit's fingerprint."""
        return str(zlib.crc32(self._values.data))


@dataclass
class FittedSteps:
    """The columns of the last matrix that a pipeline makes, and what was done to their values."""

    counter: "BaseEstimator"
    words: Sequence[str]
    factors: NDArray[np.float64] | None = None  # Each column's idf, times any later scaling.
    is_binary: bool = False
    is_sublinear: bool = False
    dropped: int = 0

    @classmethod
    def of(cls, vectorizer: "BaseEstimator") -> "FittedSteps":
        counter, *later = _steps(vectorizer)
        found = cls(counter, _words_of(counter))
        found.is_binary = getattr(counter, "binary", False) or np.dtype(counter.dtype) == bool
        try:
            found._weigh(counter)
            for step in later:
                found._follow(step)
        except (AttributeError, ValueError) as error:
            raise BeamstarError(
                f"a step is not fitted ({error}); give the pipeline that made the matrix"
            ) from error
        return found

    def _weigh(self, step: "BaseEstimator") -> None:
        if hasattr(step, "use_idf"):
            self.is_sublinear = step.sublinear_tf
            self._scale(step.idf_ if step.use_idf else 1.0)
        elif getattr(step, "norm", None):
            self._scale(1.0)

    def _scale(self, factors: NDArray[np.float64] | float) -> None:
        self.factors = factors * (
            np.ones(len(self.words)) if self.factors is None else self.factors
        )

    def _follow(self, step: "BaseEstimator") -> None:
        name = type(step).__name__
        if hasattr(step, "get_support"):
            kept = step.get_support(indices=True)
            self.dropped += len(self.words) - len(kept)
            self.words = [self.words[column] for column in kept.tolist()]
            self.factors = None if self.factors is None else self.factors[kept]
        elif name == "Binarizer":
            self.is_binary = True
        elif name in ("MaxAbsScaler", "StandardScaler") and not getattr(step, "with_mean", False):
            self._scale(1.0 if step.scale_ is None else 1 / step.scale_)
        elif hasattr(step, "norm"):
            self._weigh(step)
        elif hasattr(step, "transform") and not hasattr(step, "predict"):
            raise BeamstarError(
                f"the pipeline's {name} changes the matrix in a way that beamstar cannot undo; "
                "audit the matrix and the steps before it"
            )

    def describe(self, index: Index) -> None:
        """Tell `index` what the settings say about it."""
        counter = self.counter
        if self.factors is not None and not self.is_binary:
            is_hashed = isinstance(self.words, HashedColumns)
            factors = zip(self.words, self.factors, strict=True)
            index.idf = _ByColumn(self.factors) if is_hashed else {w: float(f) for w, f in factors}
            index.is_sublinear = self.is_sublinear
        if not hasattr(counter, "n_features"):  # It keeps the words that later steps dropped.
            index.words.update(_words_of(counter), getattr(counter, "stop_words_", ()))
        if self.dropped:
            index.notes.append(
                f"feature selection dropped {self.dropped:,} words, not guessed back"
            )
        if not hasattr(counter, "analyzer"):  # A DictVectorizer knows only its columns.
            return
        index.binary = bool(self.is_binary)
        if hasattr(counter, "n_features"):
            sizes = (1, 1) if callable(counter.analyzer) else counter.ngram_range
            index.hashing = Hashing(counter.n_features, counter.lowercase, sizes[1], sizes[0])
        elif counter.vocabulary is not None and not self.dropped:
            index.notes.append("the vocabulary is fixed, and words outside it are not guessed back")
        limits = [getattr(counter, name, 1) for name in ("min_df", "max_df")]
        if list(map(repr, limits)) not in (["1", "1.0"], ["1", "1"]) or _is_capped(counter):
            index.notes.append("the vectorizer drops rare or common words")
        if not callable(counter.analyzer):  # A custom analyzer ignores these settings.
            self._describe_analyzer(index, drops_common=limits[1] != 1 or bool(self.dropped))

    def _describe_analyzer(self, index: Index, drops_common: bool) -> None:
        counter = self.counter
        prepare, split = counter.build_preprocessor(), counter.build_tokenizer()
        index.tokenize = lambda text: list(split(prepare(text)))
        index.has_pairs = counter.ngram_range[1] > 1
        stop_words = frozenset(counter.get_stop_words() or ())
        is_own = counter.tokenizer is not None or counter.preprocessor is not None
        if stop_words or not (drops_common or is_own):  # Otherwise they are inferred.
            index.stop_words = stop_words
        if not index.tokenize("a"):
            index.notes.append(
                "the vectorizer drops one-letter words, so the recovered text lacks them"
            )


def _is_capped(counter: "BaseEstimator") -> bool:
    return bool(getattr(counter, "max_features", None))


def _words_of(counter: "BaseEstimator") -> Sequence[str]:
    name = type(counter).__name__
    if not hasattr(counter, "build_analyzer") and name != "DictVectorizer":
        raise BeamstarError(
            f"a {name} is not a vectorizer of words; give the vectorizer within it, with its own "
            "columns of the matrix"
        )
    if getattr(counter, "analyzer", "") in ("char", "char_wb"):
        raise BeamstarError("this vectorizer counts letters, and beamstar audits indexes of words")
    if hasattr(counter, "n_features"):
        return HashedColumns(counter.n_features)
    if not hasattr(counter, "vocabulary_") and getattr(counter, "vocabulary", None) is None:
        raise BeamstarError("the vectorizer is not fitted; give the one that made the matrix")
    return list(map(str, counter.get_feature_names_out()))
