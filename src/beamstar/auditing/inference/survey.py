"""A first pass over an index, which finds out what kind it is."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from beamstar.auditing.index import Index, IndexedDocument, quote
from beamstar.auditing.inference import stored_order
from beamstar.auditing.inference.weights import to_counts
from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import fold
from beamstar.recovery.bag.stop_words import load_stop_words
from beamstar.recovery.options import Kind

_ENTRIES = 100_000  # That are kept from the first documents, for a closer look.
_CHANCE_OF_A_REPEAT = 0.006  # That two words of an English text are the same.
_COMMONEST = frozenset(["the", "of", "and", "to", "in", "is", "that", "it", "was", "for", "you"])


@dataclass
class IndexSurvey:
    documents: int = 0
    filled: int = 0  # Documents that could be read and have an entry.
    fractional: int = 0  # Of them, those with a value that is not whole,
    repeating: int = 0  # and those with a value above 1.
    entries: int = 0
    digest: str = ""
    first: list[IndexedDocument] = field(default_factory=list)


def survey(documents: Iterable[IndexedDocument]) -> IndexSurvey:
    found, digest = IndexSurvey(), hashlib.sha256()
    for document in documents:
        found.documents += 1
        digest.update(ascii((document.id, *map(list, document[1:3]), document.problem)).encode())
        if not any(document.values):
            continue
        found.filled += 1
        found.fractional += any(value % 1 for value in document.values)
        found.repeating += max(document.values) > 1
        if len(found.first) < stored_order.DOCUMENTS and found.entries < _ENTRIES:
            found.first.append(document)
        found.entries += len(document.terms)
    found.digest = digest.hexdigest()
    return found


class AuditPlan(NamedTuple):
    """How an index's documents become bags."""

    kind: Kind
    reason: str
    stop_words: tuple[str, ...]  # That the index seems to have left out.
    has_pairs: bool
    idf: dict[str, float] | None
    presence_only: bool
    notes: list[str]

    def bag(self, document: IndexedDocument) -> tuple[Kind, Counter[str]]:
        """A document's kind and counts. One of a single word has no pair, and is counts."""
        by_length: dict[int, Counter[str]] = {1: Counter()}
        for term, count in self._counts(document):
            words = term.split()
            for part in [" ".join(words)] if self.has_pairs and words else words:
                by_length.setdefault(part.count(" ") + 1, Counter())[part] += count
        if self.kind != "bigrams":
            return self.kind, by_length[1]
        if len(by_length) == 1:
            return "counts", by_length[1]
        return "bigrams", _pairs_within(by_length[min(set(by_length) - {1})])

    def _counts(self, document: IndexedDocument) -> list[tuple[str, int]]:
        if document.problem:
            raise BeamstarError(document.problem)
        entries = [entry for entry in zip(document.terms, document.values, strict=True) if entry[1]]
        for term, value in entries:
            is_weight = self.presence_only or self.idf is not None
            if not 0 < value < math.inf or (value % 1 and not is_weight):
                raise BeamstarError(f"the count of {quote(term)} is {value:g}")
        terms, values = [term for term, _ in entries], [value for _, value in entries]
        if self.idf is not None:
            return list(zip(terms, to_counts(terms, values, self.idf), strict=True))
        return [(term, 1 if self.presence_only else int(value)) for term, value in entries]


def _pairs_within(ngrams: Counter[str]) -> Counter[str]:
    """A pair counts as often as it stands in any one place of the n-grams."""
    places: dict[int, Counter[str]] = {}
    for ngram, count in ngrams.items():
        words = ngram.split()
        for place in range(len(words) - 1):
            places.setdefault(place, Counter())[f"{words[place]} {words[place + 1]}"] += count
    pairs: Counter[str] = Counter()
    for found in places.values():
        pairs |= found
    return pairs


def make_plan(index: Index, found: IndexSurvey, lm: NgramModel, kind: Kind | None) -> AuditPlan:
    """Infer the kind of index, unless `kind` overrides it."""
    if not found.filled:
        problem = next((doc.problem for doc in index.documents() if doc.problem), None)
        raise BeamstarError(
            f"{index.name}: no document has a word" + f" ({problem})" * bool(problem)
        )
    notes = list(index.notes)
    words = [word for document in found.first for term in document.terms for word in term.split()]
    known = float((lm.word_ids(words) != 0).mean()) if words else 0.0
    if known < 0.5:
        notes.append(
            f"the model knows only {known:.0%} of the index's words, so it will recover little; "
            "train a model on similar text, and check that each row is a document"
        )
    has_pairs = _has_pairs(found.first) if index.has_pairs is None else index.has_pairs
    is_weighted = 2 * found.fractional > found.filled and index.idf is None
    if index.idf is not None:
        _check_idf(index, found)
        notes.append("TF-IDF weights were turned back into counts with the idf")
    elif is_weighted and not index.binary:
        notes.append(
            "the values are weights, not counts, so only the presence of words is used; with the "
            "idf (--idf), the counts could be recovered and more text would come back"
        )
    stop_words = _missing_stop_words(words, known) if index.stop_words is None else index.stop_words
    inferred: tuple[Kind, str] = "counts", "it counts each word of a document"
    if has_pairs:
        inferred = "bigrams", "it holds pairs of adjacent words"
    elif is_weighted or (_is_binary(found, index) if index.binary is None else index.binary):
        inferred = "indicator", "it tells which words a document has, but not how often"
    elif stop_words:
        inferred = "stopwords", "it counts words, but leaves out the commonest"
    if kind is not None and kind != inferred[0]:
        if kind == "bigrams":
            raise BeamstarError(f"{index.name} holds no pairs, so its kind cannot be bigrams")
        if has_pairs and all(" " in term for doc in found.first for term in doc.terms):
            raise BeamstarError(f"{index.name} holds no single words, so its kind is bigrams")
        inferred = kind, f"you said so; it looks like {inferred[0]}"
    one_word = tuple(sorted(word for word in stop_words if len(word.split()) == 1))
    return AuditPlan(*inferred, one_word, has_pairs, index.idf, is_weighted, notes)


def _has_pairs(documents: list[IndexedDocument]) -> bool:
    """Whether terms of several words are n-grams, and not names such as "New York"."""
    terms = long = overlapping = 0
    for document in documents:
        held = set(document.terms)
        split = [words for term in held if len(words := term.split()) > 1]
        terms, long = terms + len(held), long + len(split)
        overlapping += sum(map(held.issuperset, split))
    return 2 * long > terms or (overlapping > 0.8 * long and 50 * long > terms)


def _is_binary(found: IndexSurvey, index: Index) -> bool:
    """Whether no word repeats, in so much text that some would have."""
    pairs = sum(math.comb(len(document.terms), 2) for document in found.first)
    return not found.repeating and index.idf is None and pairs * _CHANCE_OF_A_REPEAT > 3


def _missing_stop_words(words: list[str], known: float) -> frozenset[str]:
    """The stop list that an index of English seems to have been stripped of."""
    present = set(map(fold, words))
    if len(words) < 25 or known < 0.5 or len(present & _COMMONEST) > 1:
        return frozenset()
    if len(words) < 200 and present & _COMMONEST:
        return frozenset()
    scikit = frozenset(load_stop_words("sklearn").words)
    return scikit if not scikit & present else frozenset(load_stop_words("english").words) - present


def _check_idf(index: Index, found: IndexSurvey) -> None:
    plan = AuditPlan("counts", "", (), False, index.idf, False, [])
    causes = []
    for document in found.first[:100]:
        try:
            plan.bag(document)
        except BeamstarError as error:
            causes.append(f"in document {document.id}, {error}")
    if 2 * len(causes) > len(found.first[:100]):
        raise BeamstarError(f"{index.name}: the idf does not fit this index: {causes[0]}")
