"""Signs of what an index keeps: n-grams, counts, and stop words."""

import math
import re
from collections.abc import Collection, Sequence

import numpy as np

from beamstar.auditing.analyzers.dictionary import commonest_words
from beamstar.auditing.index import IndexedDocument
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import fold
from beamstar.recovery.bag.stop_words import load_stop_words

_CHANCE_OF_A_REPEAT = 0.006  # The probability that two words of an English text are the same.
_TEMPLATE_SAMPLE, _FEWEST_ROWS = 200, 10
_TEMPLATE_WORDS = 5  # The fewest words of a template, not counting stop words.
_COMMONEST = frozenset(["the", "of", "and", "to", "in", "is", "that", "it", "was", "for"])


def has_ngrams(documents: Sequence[IndexedDocument]) -> bool:
    """Whether terms of several words are n-grams, and not phrases such as "New York"."""
    terms = long = overlapping = 0
    for document in documents:
        held = set(document.terms)
        split = [words for term in held if len(words := term.split()) > 1]
        terms, long = terms + len(held), long + len(split)
        overlapping += sum(map(held.issuperset, split))
    return 2 * long > terms or overlapping > 0.6 * long


def has_letter_ngrams(documents: Sequence[IndexedDocument]) -> bool:
    """Whether most terms overlap another of their document, as "hel" does "ell"."""
    terms = overlapping = 0
    for document in documents[:50]:
        long = [term for term in document.terms if len(term) > 2]
        starts = {term[:-1] for term in long}
        terms += len(long)
        overlapping += sum(term[1:] in starts for term in long if not term.isdigit())
    return 2 * overlapping > terms > 10


def joins_with_underscores(terms: Collection[str], lm: NgramModel) -> bool:
    """Whether n-grams or phrases are written "of_the", as quanteda and gensim write them."""
    joined = [term.split("_") for term in terms if "_" in term.strip("_")]
    known = sum(bool(all(parts) and lm.word_ids(parts).all()) for parts in joined[:500])
    return 100 * len(joined) > len(terms) and 2 * known > len(joined[:500]) > 1


def would_repeat(sizes: Sequence[int]) -> bool:
    """Whether documents with these numbers of distinct words very probably repeat one."""
    return sum(math.comb(size, 2) for size in sizes) * _CHANCE_OF_A_REPEAT > 3


def share_known(lm: NgramModel, words: Sequence[str]) -> float:
    """Of the tokens that are letters, the share that the model has."""
    ids = lm.word_ids(word for word in words if word.isalpha())
    return float((ids > 0).mean()) if len(ids) else 0.0


def looks_templated(documents: Sequence[IndexedDocument]) -> bool:
    """Whether most documents share most of their words with another, as logs and forms do."""
    from sklearn.feature_extraction.text import CountVectorizer

    idle = set(load_stop_words("english").words)
    rows = [
        {re.sub(r"\d+", "0", term) for term in document.terms} - idle
        for document in documents[:_TEMPLATE_SAMPLE]
    ]
    rows = [row for row in rows if row]
    if len(rows) < _FEWEST_ROWS:
        return False
    matrix = CountVectorizer(analyzer=list).fit_transform(rows)
    shared, sizes = (matrix @ matrix.T).toarray(), np.array(list(map(len, rows)))
    np.fill_diagonal(shared, 0)
    best = shared.max(axis=1)
    return bool(np.mean((2 * best > sizes) & (best >= _TEMPLATE_WORDS)) > 0.5)


def missing_stop_words(lm: NgramModel, words: Sequence[str], has_gaps: bool) -> frozenset[str]:
    """The stop words that an index seems to have been stripped of. Gaps show that some were."""
    if (len(words) < 25 and not has_gaps) or share_known(lm, words) < 0.5:
        return frozenset()
    present, commonest = set(map(fold, words)), commonest_words(lm, 40)
    is_english = _COMMONEST.issubset(commonest_words(lm, 500))
    expected = _COMMONEST if is_english else {word for word in commonest[:12] if word.isalpha()}
    if len(present & expected) > (len(words) >= 200):
        return frozenset()
    if not is_english:
        return frozenset(word for word in commonest if word.isalpha()) - present
    scikit = frozenset(load_stop_words("sklearn").words)
    is_scikit = not (has_gaps or scikit & present)
    return scikit if is_scikit else frozenset(load_stop_words("english").words) - present
