"""From the positions that an index keeps to the order of a text."""

from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from beamstar.auditing.analyzers.base import Analyzer
from beamstar.auditing.index import IndexedDocument
from beamstar.ngram.model import NgramModel

_LONGEST_GAP = 8  # A longer one parts two fields, and does not stand for stop words.
_MOST_TEXTS = 8  # More terms at one position are not told apart.


class TokenSequence(NamedTuple):
    tokens: list[str | None]  # None is a word that the index dropped.
    is_certain: bool = True


def sequence_of(
    document: IndexedDocument,
    terms: list[str],
    analyzer: Analyzer,
    lm: NgramModel,
    fills_gaps: bool,
) -> TokenSequence:
    """The terms in order.

    Terms share a position where one row was indexed twice. The model then tells the texts apart,
    and they follow each other.
    """
    if not document.positions:
        return TokenSequence(list(terms))
    words = Analyzer.likeliest(analyzer, terms)
    placed = list(zip(document.positions, terms, words, strict=True))
    texts = [placed] if len(set(document.positions)) == len(terms) else _separate(placed, lm)
    tokens: list[str | None] = []
    for text in texts:
        for (before, _, _), (position, term, _) in pairwise([(-1, "", ""), *text]):
            gap = position - before - 1
            tokens += [*[None] * (gap if fills_gaps and gap <= _LONGEST_GAP else 0), term]
    return TokenSequence(tokens, len(texts) == 1)


def _separate(
    placed: list[tuple[int, str, str]], lm: NgramModel
) -> list[list[tuple[int, str, str]]]:
    """Give each position's words to the texts that they continue best."""
    from scipy.optimize import linear_sum_assignment

    groups = [list(group) for _, group in groupby(placed, itemgetter(0))]
    texts: list[list[tuple[int, str, str]]] = [[] for _ in max(groups, key=len)[:_MOST_TEXTS]]
    rest: list[tuple[int, str, str]] = []
    for group in groups:
        group, rest = group[: len(texts)], rest + group[len(texts) :]
        contexts = [" ".join(word for *_, word in text[-2:]) for text in texts]
        scores = [[_score(lm, context, word) for *_, word in group] for context in contexts]
        # A text that has ended, or lost a word, is the less likely to go on.
        lags = [[group[0][0] - (text[-1][0] if text else -1)] for text in texts]
        for row, column in zip(*linear_sum_assignment(2.0 * np.array(lags) - scores), strict=True):
            texts[row].append(group[column])
    return [*texts, rest]


def _score(lm: NgramModel, context: str, word: str) -> float:
    scores = lm.word_scores(f"{context} {word}")
    return max(scores[-2].log_prob, -20.0) if len(scores) > 1 else 0.0
