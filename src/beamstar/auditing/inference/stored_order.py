"""Finding word order that an index's file keeps, so that reading it takes no search.

`CountVectorizer.fit_transform` stores each row in the order in which its words first appeared in
the corpus. A dictionary of counts keeps each document's own order of first appearance. The keys of
`vocabulary_` keep the corpus's order too, even once the rows are sorted.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from beamstar.auditing.index import IndexedDocument
from beamstar.auditing.records import OrderLeak
from beamstar.ngram.model import NgramModel
from beamstar.recovery.evidence.pair_scores import pair_scores

_ODDS = math.log(1e4)
_DEVIATIONS = 4.0
_PAIRS = 20_000
_EXAMPLES, _EXAMPLE_WORDS = 3, 60
_FIX = (
    "Sort each document's entries before you share the index. For a SciPy matrix, call "
    "matrix.sort_indices() before saving it; for JSON, pass sort_keys=True. If the vocabulary is "
    "not in alphabetical order, sort the columns as well."
)
_FIX_OF_VOCABULARY = (
    "The order is that of the vocabulary's keys. Sort them before you share it: for JSON, pass "
    "sort_keys=True, or save the list from get_feature_names_out()."
)
_CAUSES = {
    "corpus": "The index lists words in the order in which they first appear in the corpus. The "
    "first document, and the new words of each later one, can be read off with no search.",
    "document": "The index lists each document's words largely in the order of its text, which can "
    "be read off with no search.",
    "positions": "The index keeps the position of each word, so its text can be read off with no "
    "search.",
}
_FIX_OF_POSITIONS = (
    "Index without positions: FTS5's detail=none, PostgreSQL's strip(), or term vectors with "
    "positions and offsets turned off. The words are still there."
)


class StoredOrder(NamedTuple):
    """An order that an index's rows keep."""

    leak: OrderLeak
    direction: int
    ranks: Mapping[str, int] | None = None  # Set if the order is kept by the vocabulary.

    def tracker(self) -> Callable[[Sequence[str]], list[str]]:
        """A function to call on each row's terms in turn. It gives those of known order."""
        seen: set[str] = set()

        def ordered(terms: Sequence[str]) -> list[str]:
            row = (_by_rank(terms, self.ranks) if self.ranks else terms)[:: self.direction]
            row = [term for term in row if " " not in term] or " ".join(row).split()
            if self.leak["order"] == "document":
                return row
            new = [word for word in row if word not in seen]
            seen.update(new)
            return new

        return ordered


def find_order(documents: Sequence[IndexedDocument], lm: NgramModel) -> StoredOrder | None:
    """What the stored order of an index's first documents gives away, if anything."""
    rows = [[term for term in document.terms if " " not in term] for document in documents]
    if not any(rows):  # The first words of the pairs are in order just the same.
        rows = [[term.partition(" ")[0] for term in document.terms] for document in documents]
    shuffled = any(document.shuffled for document in documents)
    for direction in (1, -1):
        shown = _new_words_if_in_corpus_order([row[::direction] for row in rows], shuffled)
        if shown is not None:
            return StoredOrder(_describe("corpus", documents, shown), direction)
    if direction := _reading_direction(rows, lm):
        shown = [row[::direction] for row in rows]
        return StoredOrder(_describe("document", documents, shown), direction)
    return None


def leak_of_positions(documents: Sequence[IndexedDocument]) -> OrderLeak:
    ordered = [document for document in documents if document.is_sequence]
    leak = _describe("positions", ordered, [list(document.terms) for document in ordered])
    return leak | {"fix": _FIX_OF_POSITIONS}


def find_listed_order(
    documents: Sequence[IndexedDocument], listed: Sequence[str], lm: NgramModel
) -> StoredOrder | None:
    """What the order in which a vocabulary is `listed` gives away, if anything."""
    ranks = {term: rank for rank, term in enumerate(listed)}
    rows = [row._replace(terms=_by_rank(row.terms, ranks)) for row in documents]
    if (found := find_order(rows, lm)) is None:
        return None
    return StoredOrder(found.leak | {"fix": _FIX_OF_VOCABULARY}, found.direction, ranks)


def _by_rank(terms: Sequence[str], ranks: Mapping[str, int]) -> list[str]:
    return sorted(terms, key=lambda term: ranks.get(term, 0))


def _is_sorted(items: list[int] | list[str]) -> bool:
    return items == sorted(items)


def _is_alphabetical(words: list[str]) -> bool:
    forms = (words, [word.lower() for word in words])
    return any(_is_sorted(form[::direction]) for form in forms for direction in (1, -1))


def _new_words_if_in_corpus_order(rows: list[list[str]], shuffled: bool) -> list[list[str]] | None:
    """Each row's words that no earlier row has, if rows follow the order of first appearance."""
    ranks: dict[str, int] = {}
    new_words, evidence, broken = [], 0.0, 0
    for row in map(list, map(dict.fromkeys, rows)):
        new = [word for word in row if word not in ranks]
        ranks.update((word, rank) for rank, word in enumerate(new, len(ranks)))
        new_words.append(new)
        if _is_sorted([ranks[word] for word in row]):  # The log-odds against that by chance:
            evidence += math.lgamma(len(row) + 1) - math.lgamma(len(new) + 1)
        else:
            broken += 1
    informative = [new for new in new_words if len(new) > 2]
    # gensim numbers words by document, but alphabetically within one, which tells nothing.
    if broken > len(rows) // 20 or 2 * sum(map(_is_alphabetical, informative)) >= len(informative):
        return None
    return new_words if shuffled or evidence > _ODDS else None


def _reading_direction(rows: list[list[str]], lm: NgramModel) -> int:
    """1 or -1 if stored neighbours read better one way than the other, by a sign test; else 0."""
    distinct = dict.fromkeys(
        pair for row in rows if not _is_alphabetical(row) for pair in pairwise(row)
    )
    ids = lm.word_ids(word for pair in list(distinct)[:_PAIRS] for word in pair).reshape(-1, 2)
    left, right = ids[(ids > 0).all(axis=1)].T
    forward, backward = (pair_scores(lm, *pair)[1] > 1 for pair in ((left, right), (right, left)))
    # Rows sorted by frequency also have a direction. To rule them out, pairs whose first word is
    # the commoner and pairs whose first word is the rarer must agree.
    falls = lm.trie.log_prob[left] > lm.trie.log_prob[right]
    votes = [(forward.astype(int) - backward)[kind] for kind in (falls, ~falls)]
    lead = sum(int(kind.sum()) for kind in votes)
    cast = sum(np.count_nonzero(kind) for kind in votes)
    agree = votes[0].sum() * votes[1].sum() > 0
    return int(np.sign(lead)) if agree and abs(lead) > max(_DEVIATIONS * cast**0.5, cast / 5) else 0


def _describe(
    order: Literal["corpus", "document", "positions"],
    documents: Sequence[IndexedDocument],
    rows: list[list[str]],
) -> OrderLeak:
    shown = [(document, row) for document, row in zip(documents, rows, strict=True) if len(row) > 2]
    return {
        "order": order,
        "cause": _CAUSES[order],
        "fix": _FIX,
        "examples": [
            {"id": document.id, "text": " ".join(row[:_EXAMPLE_WORDS])}
            for document, row in shown[:_EXAMPLES]
        ],
    }
