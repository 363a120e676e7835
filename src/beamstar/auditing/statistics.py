"""A first pass over an index: its size, its digest, and what its values are like."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress
from operator import gt, not_

from beamstar.auditing.index import IndexedDocument

# The first documents are kept as a sample, until either limit is reached.
_DOCUMENTS, _ENTRIES = 2_000, 100_000


@dataclass
class IndexStatistics:
    documents: int = 0
    nonempty: int = 0  # Documents that could be read and have an entry.
    several: int = 0  # Documents with several entries.
    fractional: int = 0  # Documents with a value that is not a whole number.
    repeating: int = 0  # Documents that have a word twice.
    unreadable: int = 0  # Documents that could not be read.
    sequences: int = 0  # Documents that keep their words' positions.
    gapped: int = 0  # Those whose positions skip or repeat.
    entries: int = 0
    zeroed: set[str] = field(default_factory=set)  # Terms that are stored with the value 0.
    has_negatives: bool = False
    has_ids: bool = False  # Whether a document's id is more than its row's number.
    frequencies: Counter[str] = field(default_factory=Counter)  # Each term's document frequency.
    digest: str = ""
    first: list[IndexedDocument] = field(default_factory=list)
    later_unsorted: list[IndexedDocument] = field(default_factory=list)  # Some after `first`.


def collect_statistics(documents: Iterable[IndexedDocument]) -> IndexStatistics:
    found, digest, later_entries = IndexStatistics(), hashlib.sha256(), 0
    for document in documents:
        found.has_ids |= document.id != found.documents
        found.documents += 1
        content = document.id, list(document.terms), list(document.values), document.problem
        digest.update(ascii(content).encode())
        if document.positions:
            digest.update(ascii(document.positions).encode())
        found.unreadable += bool(document.problem)
        if not all(document.values):
            found.zeroed.update(compress(document.terms, map(not_, document.values)))
            document = without_zeros(document)
        if not document.values:
            continue
        found.sequences += document.is_sequence
        found.gapped += bool(document.positions)
        distinct = dict.fromkeys(document.terms).keys()
        found.nonempty += 1
        found.several += len(distinct) > 1
        found.fractional += any(value % 1 for value in document.values)
        found.repeating += max(map(abs, document.values)) > 1 or len(distinct) < len(document.terms)
        found.has_negatives |= min(document.values) < 0
        found.frequencies.update(distinct)
        if len(found.first) < _DOCUMENTS and found.entries < _ENTRIES:
            found.first.append(document)
        elif later_entries < _ENTRIES and any(map(gt, document.terms, document.terms[1:])):
            found.later_unsorted.append(document)
            later_entries += len(document.terms)
        found.entries += len(document.terms)
    found.digest = digest.hexdigest()
    return found


def without_zeros(document: IndexedDocument) -> IndexedDocument:
    if all(document.values):
        return document
    terms = list(compress(document.terms, document.values))
    return document._replace(terms=terms, values=list(filter(None, document.values)))
