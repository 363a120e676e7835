"""Estimating, without the original, whether two recovered neighbours were neighbours in it.

The estimate is a logistic regression for each kind of index, which `scripts/fit_confidence.py`
fits; for a model that examples adapted, `scripts/fit_examples.py` fits others. Its main feature is
how often the pair would be adjacent if each word chose its neighbour by the model's bigram scores
and every word had to be used. Sinkhorn's scaling approximates that.

After a neural search, a second regression weighs that estimate against the share of the search's
samples that have the pair.
"""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from typing import overload

import numpy as np
from numpy.typing import NDArray

from beamstar.ngram.arrays import Floats, Ints, spans
from beamstar.ngram.model import NgramModel
from beamstar.ngram.query.scoring import score_ids
from beamstar.ngram.text import fold
from beamstar.ngram.trie import END, START, UNKNOWN
from beamstar.recovery.adaptation.adapted import BagModel
from beamstar.recovery.bag.lexicon import look_up
from beamstar.recovery.evidence.pair_scores import pair_scores
from beamstar.recovery.options import Kind
from beamstar.recovery.result import Ordering

WEIGHTS = Path(__file__).with_name("confidence.json")
_ROUNDS = 20


def _expected_pairs(lm: NgramModel, ids: Ints, counts: Ints) -> Floats:
    """[words + 1, words + 1] how often each word follows each. The last stands for both markers."""
    left, right, counts = np.append(ids, START), np.append(ids, END), np.append(counts, 1)
    affinity = np.empty((len(left), len(right)), np.float32)
    for start, stop in spans(len(left), 1 + 2**16 // len(right)):
        lefts, rights = np.repeat(left[start:stop], len(right)), np.tile(right, stop - start)
        lift = pair_scores(lm, lefts, rights)[0] - lm.trie.log_prob[rights]
        affinity[start:stop] = np.exp(lift.clip(-20, 20)).reshape(-1, len(right))
    affinity[np.diag_indices(len(left))] *= np.maximum(1 - 1 / counts, 1e-9)
    before, after = np.ones(len(left)), np.ones(len(right))
    for _ in range(_ROUNDS):  # Not `@`, whose sums depend on the number of threads.
        before = counts / np.einsum("ij,j->i", affinity, after)
        after = counts / np.einsum("ij,i->j", affinity, before)
    affinity *= before[:, np.newaxis]
    affinity *= after
    return affinity


def features(lm: NgramModel, ordering: Ordering) -> Floats:
    """[pairs, features] of each two adjacent tokens."""
    tokens = list(map(fold, ordering.tokens))
    entries = look_up(lm, ordering.tokens)
    ids = np.array([entry.word for entry in entries])
    scored = np.flatnonzero(ids >= 0)
    types = np.unique(tokens, return_inverse=True)[1]
    _, firsts, kinds, counts = np.unique(
        types[scored], return_index=True, return_inverse=True, return_counts=True
    )
    expected = _expected_pairs(lm, ids[scored][firsts], counts)
    rows = np.full(len(ids), len(counts))
    rows[scored] = kinds
    pairs = list(pairwise(tokens))
    uses = Counter(pairs)
    share = expected[rows[:-1], rows[1:]] / [uses[pair] for pair in pairs]
    is_plain = (ids[:-1] >= 0) & (ids[1:] >= 0)  # The model passes over some punctuation.
    share = share.clip(1e-3, 0.98)
    odds = np.where(is_plain, np.log(share / (1 - share)), 0)
    sentence = np.concatenate([[START], ids[scored], [END]])
    in_context = score_ids(lm.trie, sentence, np.array([0, len(sentence)]))
    orders, lifts = np.zeros((2, len(ids) + 1))
    orders[scored] = in_context.orders[1:-1]
    lifts[scored] = (in_context.log_probs - lm.trie.log_prob[sentence])[1:-1].clip(-4, 12)
    inserted = np.isin(np.arange(len(ids)), ordering.inserted)
    padded, size = np.pad(odds, 1, mode="edge"), np.log(len(ids))
    columns = [
        1.0,
        size,
        1 / len(ids),
        odds,
        odds * size,
        np.maximum(odds, 0),
        padded[:-2] + padded[2:],
        ~is_plain,
        ~is_plain * size,
        entries[-1].is_final & (np.arange(1, len(ids)) == len(ids) - 1),
        orders[1:-1] > 1,
        orders[1:-1] > 2,
        orders[2:] > 2,
        lifts[1:-1],
        lifts[2:],
        lifts.mean(),  # These two tell how well the model suits the text.
        odds.mean(),
        (ids[:-1] == UNKNOWN) | (ids[1:] == UNKNOWN),
        inserted[:-1] | inserted[1:],
        inserted[:-1] & inserted[1:],
        np.log([uses[pair] for pair in pairs]),
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=1, dtype=np.float64)


@cache
def _weights() -> dict[str, list[float]]:
    return json.loads(WEIGHTS.read_text())


def estimate(lm: NgramModel, ordering: Ordering, kind: Kind) -> list[float]:
    """The probability that the original has each adjacent pair. It is 1 for a known pair."""
    held = np.isin(np.arange(len(ordering.tokens) - 1), ordering.known_joints)
    if held.all():
        return [1.0] * len(held)
    return _probs(_log_odds(lm, ordering, kind), held)


def neural_features(
    lm: NgramModel, ordering: Ordering, kind: Kind, shares: Sequence[float]
) -> Floats:
    """[pairs, features] given the `shares` of the neural samples that have each pair."""
    share = np.clip(shares, 0.01, 0.99)
    odds, padded = np.log(share / (1 - share)), np.pad(share, 1, mode="edge")
    columns = [
        1.0,
        odds,
        padded[:-2] + padded[2:],
        np.log(len(ordering.tokens)),
        _log_odds(lm, ordering, kind),
    ]
    return np.stack(np.broadcast_arrays(*map(np.asarray, columns)), axis=1, dtype=np.float64)


def estimate_neural(
    lm: NgramModel, ordering: Ordering, kind: Kind, shares: Sequence[float]
) -> list[float]:
    """As `estimate`, for what a neural search found."""
    held = np.isin(np.arange(len(shares)), ordering.known_joints)
    if held.all():
        return [1.0] * len(held)
    weights = _weights()["neural" if kind in ("counts", "bigrams") else "neural, hidden length"]
    columns = neural_features(lm, ordering, kind, shares)
    is_read = np.array([entry.word >= 0 for entry in look_up(lm, ordering.tokens)])
    # The samples hold no loose marks, so beside one the n-grams' estimate stands.
    log_odds = np.where(is_read[:-1] & is_read[1:], (columns * weights).sum(axis=1), columns[:, -1])
    return _probs(log_odds, held)


def _log_odds(lm: NgramModel, ordering: Ordering, kind: Kind) -> Floats:
    name = "counts" if kind == "bigrams" else kind
    weights = _weights()[f"{name}, with examples" if isinstance(lm, BagModel) else name]
    return (features(lm, ordering) * weights).sum(axis=1)


def _probs(log_odds: Floats, held: NDArray[np.bool_]) -> list[float]:
    return np.where(held, 1, np.minimum(1 / (1 + np.exp(-log_odds)), 0.99)).round(3).tolist()


class LazyConfidence(Sequence[float]):
    """Probabilities that are computed when first read: that takes as long as a short search."""

    def __init__(self, compute: Callable[[], list[float]]) -> None:
        self._compute = compute

    @cached_property
    def _values(self) -> tuple[float, ...]:
        return tuple(self._compute())

    @overload
    def __getitem__(self, index: int) -> float: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[float]: ...
    def __getitem__(self, index: int | slice) -> float | Sequence[float]:
        return self._values[index]

    def __len__(self) -> int:
        return len(self._values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._values == tuple(other)

    def __repr__(self) -> str:
        return repr(self._values)

    def __reduce__(self) -> tuple[type, tuple[tuple[float, ...]]]:
        return tuple, (self._values,)  # A copy needs no model.
