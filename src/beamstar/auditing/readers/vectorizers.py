"""A matrix with the fitted scikit-learn vectorizer that made it."""

from typing import TYPE_CHECKING

from beamstar.auditing.index import Index
from beamstar.errors import BeamstarError

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


def _steps(vectorizer: "BaseEstimator") -> list["BaseEstimator"]:
    """A pipeline's steps, or the vectorizer alone."""
    return [step for _, step in getattr(vectorizer, "steps", [(None, vectorizer)])]


def is_vectorizer(candidate: object) -> bool:
    return hasattr(_steps(candidate)[0], "build_analyzer")


def words_of(vectorizer: "BaseEstimator") -> list[str]:
    counter = _steps(vectorizer)[0]
    if not hasattr(counter, "vocabulary"):
        raise BeamstarError(
            f"a {type(counter).__name__} keeps no vocabulary, so beamstar cannot audit this hashed "
            "index; that does not make it safe, for anyone can hash a dictionary"
        )
    if counter.analyzer in ("char", "char_wb"):
        raise BeamstarError("this vectorizer counts letters, and beamstar audits indexes of words")
    if not hasattr(counter, "vocabulary_") and counter.vocabulary is None:
        raise BeamstarError("the vectorizer is not fitted; give the one that made the matrix")
    return list(map(str, vectorizer.get_feature_names_out()))


def describe(index: Index, vectorizer: "BaseEstimator") -> None:
    """Tell `index` what the vectorizer's settings say about it."""
    counter = _steps(vectorizer)[0]
    index.binary = bool(counter.binary)
    if not callable(counter.analyzer):  # One of the user's own ignores these settings.
        prepare, split = counter.build_preprocessor(), counter.build_tokenizer()
        index.tokenize = lambda text: list(split(prepare(text)))
        index.has_pairs = counter.ngram_range[1] > 1
        index.stop_words = frozenset(counter.get_stop_words() or ())
        if not index.tokenize("a"):
            index.notes.append(
                "the vectorizer drops one-letter words, so the recovered text lacks them"
            )
    if counter.min_df != 1 or counter.max_df != 1 or counter.max_features:
        index.notes.append("the vectorizer drops rare or common words, which are not guessed back")
    for step in _steps(vectorizer):
        if hasattr(step, "use_idf") and not index.binary:
            names = counter.get_feature_names_out()
            weights = step.idf_.tolist() if step.use_idf else [1.0] * len(names)
            index.idf = dict(zip(map(str, names), weights, strict=False))
