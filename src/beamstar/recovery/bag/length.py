"""Estimate how long a document was, from an index that hides it (Fillmore, Goldberg and Zhu 2008).

Lengths here count the words that the model scores, and not the punctuation that it skips.
"""

import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

import numpy as np

from beamstar._support.options import check_many, checks_names
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, name_of, read_text
from beamstar.io.writing import write_atomically
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import fold
from beamstar.recovery.bag.lexicon import look_up
from beamstar.recovery.bag.stop_words import StopWords, load_stop_words
from beamstar.recovery.graph.automaton import NONE, Float64s

_FORMAT, _VERSION = "beamstar length estimator", 1
_DIGITS = 8
_NOMINAL_CORPUS = 10**8  # turns the probabilities of a model that kept no counts into counts
_MOST_DOCUMENTS = 20_000


@dataclass(frozen=True)
class LengthEstimator:
    """Estimators for indexes without stop words, and for indexes that keep presence alone."""

    ratios: dict[str, float]
    """The mean ratio of full to stripped length, by stop list (its words, joined by spaces)."""
    weights: list[float]
    """Of the bag's size, then of its words with corpus counts of 1 to 8 digits, then of 1."""
    corpus_size: int

    @classmethod
    @checks_names
    def fit(
        cls,
        documents: Iterable[str],
        lm: NgramModel,
        stop_lists: Sequence[FilePath | Iterable[str]] = ("english",),
    ) -> "LengthEstimator":
        """Fit both to the first 20,000 `documents`, which should be like those to recover.

        Args:
            documents: The texts, one string each.
            lm: The n-gram model that will recover them.
            stop_lists: The stop lists to fit a ratio for, each as `recover` takes it.
        """
        check_many("documents", documents)
        check_many("stop_lists", stop_lists)
        from sklearn.svm import LinearSVR

        lists = [frozenset(load_stop_words(source).words) for source in stop_lists]
        corpus_size = lm.total_count or _NOMINAL_CORPUS
        rows, lengths, stripped = [], [], []
        for document in documents:
            counts = Counter(lm.tokenize(document))
            words = [entry for entry in look_up(lm, list(counts)) if entry.word != NONE]
            if words:
                rows.append(_features(lm, [entry.word for entry in words], corpus_size))
                lengths.append(sum(counts[entry.text] for entry in words))
                stripped.append(
                    [
                        sum(counts[e.text] for e in words if fold(e.text) not in stop)
                        for stop in lists
                    ]
                )
            if len(rows) == _MOST_DOCUMENTS:
                break
        if len(rows) < 2:
            raise BeamstarError(f"fitting needs at least 2 documents, and there are {len(rows)}")
        full = np.array(lengths)
        ratios = {
            " ".join(sorted(stop)): float(np.mean(full[kept > 0] / kept[kept > 0]))
            for stop, kept in zip(lists, np.array(stripped).T, strict=True)
            if kept.any()
        }
        # Each document is scaled to length 1, so that the error is relative and short ones count.
        regression = LinearSVR(
            loss="squared_epsilon_insensitive", dual=False, fit_intercept=False, C=10, tol=1e-8
        ).fit(np.array(rows) / full[:, None], np.ones(len(full)))
        return cls(ratios, regression.coef_.tolist(), corpus_size)

    @classmethod
    def load(cls, path: FilePath) -> "LengthEstimator":
        """Read what `save` wrote."""
        text = read_text(path)
        try:
            stored = json.loads(text)
            label, version = stored["format"], stored["version"]
            if (label, version) == (_FORMAT, _VERSION):
                ratios = {words: float(ratio) for words, ratio in stored["ratios"].items()}
                weights, size = list(map(float, stored["weights"])), int(stored["corpus_size"])
                numbers = [*ratios.values(), *weights]
                if len(weights) == _DIGITS + 2 and size > 0 and all(abs(x) < 1e9 for x in numbers):
                    return cls(ratios, weights, size)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            label = version = None
        if label == _FORMAT and version != _VERSION:
            raise BeamstarError(f"{name_of(path)}: format version {version} needs a newer beamstar")
        raise BeamstarError(f"{name_of(path)}: not a length estimator; `fit-length` makes one")

    def save(self, path: FilePath) -> None:
        """Write the estimators as JSON."""
        stored = {"format": _FORMAT, "version": _VERSION, **asdict(self)}
        with write_atomically(path) as stream:
            stream.write(json.dumps(stored, indent=1).encode() + b"\n")

    def ratio(self, lm: NgramModel, stop_words: StopWords) -> float:
        """The ratio fitted for this list, or else the one that the model's unigrams imply."""
        if fitted := self.ratios.get(" ".join(stop_words.words)):
            return fitted
        prob = np.exp(lm.trie.log_prob[: lm.trie.level_start[1]].astype(np.float64))
        prob[1:3] = 0  # the sentence markers
        known = sorted({entry.word for entry in look_up(lm, stop_words.words) if entry.word > 0})
        return float(1 / (1 - min(prob[known].sum() / prob.sum(), 0.8)))

    def from_presence(self, lm: NgramModel, words: Sequence[int]) -> int:
        """The length of a document whose distinct words have these ids; at least their number."""
        estimate = float(_features(lm, words, self.corpus_size) @ self.weights)
        return max(len(words), round(estimate))


@cache
def default_estimator() -> LengthEstimator:
    """The estimators for the default model, which `scripts/fit_length.py` fits."""
    return LengthEstimator.load(Path(__file__).with_name("length.json"))


def load_estimator(source: LengthEstimator | FilePath | None) -> LengthEstimator:
    """The estimator that `source` stands for: itself, its file, or None for the default."""
    if source is None:
        return default_estimator()
    if not isinstance(source, LengthEstimator | str | os.PathLike):
        raise BeamstarError(f"estimator must be a LengthEstimator or its file, not {source!r:.60}")
    return source if isinstance(source, LengthEstimator) else LengthEstimator.load(source)


def _features(lm: NgramModel, words: Sequence[int], corpus_size: int) -> Float64s:
    log_counts = lm.trie.log_prob[list(words)] / math.log(10) + math.log10(corpus_size)
    digits = np.clip(np.nan_to_num(log_counts) + 1e-6, 0, _DIGITS - 1).astype(np.int64)
    return np.array([len(words), *np.bincount(digits, minlength=_DIGITS), 1.0])
