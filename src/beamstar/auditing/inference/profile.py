"""What kind of index this is, and so how each of its rows becomes evidence."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Self

from beamstar.auditing.analyzers.base import caseless
from beamstar.auditing.analyzers.choice import choose_analyzer
from beamstar.auditing.analyzers.digests import undo_digests
from beamstar.auditing.analyzers.subwords import Subwords
from beamstar.auditing.exposure.names import name_lists
from beamstar.auditing.index import Index, IndexedDocument, quote
from beamstar.auditing.inference import kind as signs
from beamstar.auditing.inference.stored_order import (
    StoredOrder,
    find_listed_order,
    find_order,
    leak_of_positions,
)
from beamstar.auditing.statistics import IndexStatistics, without_zeros
from beamstar.auditing.weights import IDF_FORMULAS, Weighting, find_weighting, idf_from
from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.recovery.evidence.facts import Evidence, Ngram
from beamstar.recovery.options import Kind

_MIN_SHARE_KNOWN = 0.75  # English news has 0.98 under the default model, and German about 0.5.
_SAMPLE_WORDS = 20_000  # Words


class IndexProfile:
    """All that a recipient could work out about an index as a whole."""

    def __init__(
        self,
        index: Index,
        stats: IndexStatistics,
        lm: NgramModel,
        kind: Kind | None,
        known_words: Sequence[str],
        extra_words: Sequence[str],
        every_word: Callable[[], Iterable[str]],
    ) -> None:
        """`kind` overrides what is inferred.

        For stems and hashed columns, `known_words` are tried first and `extra_words` last.
        `every_word` gives those to try for digests, which no wrong word matches.
        """
        if not stats.nonempty:
            problem = next((doc.problem for doc in index.documents() if doc.problem), None)
            raise BeamstarError(
                f"{index.name}: no document has a word" + f" ({problem})" * bool(problem)
            )
        self._index, self._stats, self._lm, self._extra_words = index, stats, lm, extra_words
        self.notes = list(index.notes)
        self.understated = [*filter(None, [index.holds_text]), *index.understated]
        """Why a recipient may get more of the text than the audit does."""
        self.unread: list[str] = []
        """Why some terms cannot be searched for details."""
        index.words |= stats.zeroed
        digests = undo_digests(index, stats, every_word)
        self.is_readable = not (digests and digests.is_index and not digests.description)
        if digests:
            self.notes += filter(None, [digests.description])
            self.unread += filter(None, [digests.unknown])
        if signs.has_letter_ngrams(stats.first):
            self.unread.append(
                "its terms seem to be runs of letters, which the audit takes for words; a "
                "recipient can chain them, and read most of the text"
            )
        self.analyzer = choose_analyzer(index, stats, lm, known_words, extra_words)
        self.analyzer.has_hashes |= bool(digests and digests.is_index)
        self.notes += filter(None, [self.analyzer.description])
        self.understated += filter(None, [self.analyzer.understates])
        self._joins_with_underscores = signs.joins_with_underscores(stats.frequencies, lm)
        first = [self._spaced(document) for document in stats.first]
        self.has_positions = bool(stats.sequences)
        all_ordered = stats.sequences == stats.nonempty
        self.has_pairs = signs.has_ngrams(first) if index.has_pairs is None else index.has_pairs
        self.has_pairs |= getattr(self.analyzer, "longest", 1) > 1
        # Documents of one word are not counted, because normalising gives them the weight 1.
        self._is_weighted = 2 * stats.fractional > stats.several or index.idf is not None
        self._weighting = self._find_weighting() if self._is_weighted else None
        self.order: StoredOrder | None = None
        self._uses_pairs = self.has_pairs
        words, sizes, repeats = self._sample_words()
        if not self.has_positions:
            self.order = find_order([self._likeliest(document) for document in first], lm)
            if self.order is None and index.listed:
                listed = self._spaced(IndexedDocument(0, index.listed)).terms
                self.order = find_listed_order(first, listed, lm)
        self.order_leak = self.order and self.order.leak
        if self.has_positions or index.has_order:
            self.order_leak = leak_of_positions([*first, *stats.later_unsorted])
        elif self.order is None and stats.later_unsorted:  # Indexes may have been joined.
            later = find_order([self._likeliest(row) for row in stats.later_unsorted], lm)
            self.order_leak = later and later.leak
        if index.has_order and not self.has_positions:
            self.understated.append("a part of it keeps positions, which the figures do not use")
        self.is_templated = not all_ordered and signs.looks_templated(first)
        self._check_language(lm, words)
        self.stop_words = index.stop_words
        if self.stop_words is None:
            self.stop_words = signs.missing_stop_words(lm, words, bool(stats.gapped))
        self.is_binary = index.binary or (self._is_weighted and self._weighting is None)
        if index.binary is None and not (repeats or all_ordered):
            self.is_binary = self.is_binary or signs.would_repeat(sizes)
        self.drops_stop_words = bool(self.stop_words) and not all_ordered
        self.kind, self.reason = self._choose_kind(kind)

    def knowing(self, words: Sequence[str]) -> Self:
        """The profile of a recipient who tries these words first, for stems and hashed columns."""
        other = copy.copy(self)
        if self.analyzer.description:
            other.analyzer = choose_analyzer(
                self._index, self._stats, self._lm, words, self._extra_words
            )
            other.analyzer.has_hashes = self.analyzer.has_hashes
        return other

    def spaced(self, term: str) -> str:
        return term.replace("_", " ") if self._joins_with_underscores else term

    def _spaced(self, document: IndexedDocument) -> IndexedDocument:
        if not self._joins_with_underscores:
            return document
        return document._replace(terms=list(map(self.spaced, document.terms)))

    def _likeliest(self, document: IndexedDocument) -> IndexedDocument:
        """The document with a word in place of each stem, so that the model can read it."""
        words = {} if self._index.hashing else self.analyzer.alternatives(document.terms)
        return document._replace(terms=[words.get(term, (term,))[0] for term in document.terms])

    def _find_weighting(self) -> Weighting | None:
        index, stats = self._index, self._stats
        if index.binary:
            return None
        if index.idf is not None:
            found = find_weighting(stats.first, {"": index.idf}, index.is_sublinear)
            if found is None and index.is_sublinear is None:
                raise BeamstarError(
                    f"{index.name}: the idf does not fit this index: its weights are not whole "
                    "counts times the idf"
                )
            source = "with the idf"
        else:
            used = {
                term: stats.frequencies[term] for row in stats.first[:200] for term in row.terms
            }
            idfs = {name: idf_from(used, stats.documents, name) for name in IDF_FORMULAS}
            found, source = find_weighting(stats.first[:200], idfs), "with the index's own idf"
        if found is None:
            self.understated.append(
                "the values are weights of no known formula, so only the presence of words is "
                "used; whoever knows the formula or the idf (--idf) gets the counts, and more text"
            )
            return None
        name, weighting = found
        what = "BM25 scores" if weighting.shape == "bm25" else "TF-IDF weights"
        self.notes.append(
            "scaled counts were turned back into counts"
            if name == "none"
            else f"{what} were turned back into counts {source}"
        )
        if name:
            weighting = weighting._replace(idf=idf_from(stats.frequencies, stats.documents, name))
        counts = (weighting.counts(row.terms, row.values) for row in stats.first[:200])
        if weighting.step >= 0.01 or None in counts:
            self.understated.append(
                "the weights are rounded, or not all of them fit one formula, so some counts may "
                "be wrong; whoever knows how they were made gets more text"
            )
        return weighting

    def _sample_words(self) -> tuple[list[str], list[int], bool]:
        """The first documents' words, their numbers of distinct words, and whether any repeats."""
        words, sizes, repeats = [], [], bool(self._stats.repeating and not self._is_weighted)
        for document in self._stats.first:
            try:
                evidence = self.evidence(document)
            except BeamstarError:
                continue
            entries = evidence.counts()
            if isinstance(self.analyzer, Subwords) and self.has_pairs:
                entries = Counter(self.analyzer.join(entries).words)
            words += [evidence.alternatives.get(entry, (entry,))[0] for entry in entries]
            sizes.append(len(entries))
            repeats |= max([*evidence.words.values(), *evidence.ngrams.values()], default=0) > 1
            if len(words) > _SAMPLE_WORDS:
                break
        return words, sizes, repeats

    def _check_language(self, lm: NgramModel, words: list[str]) -> None:
        known = signs.share_known(lm, words)
        self.knows_language = known >= _MIN_SHARE_KNOWN
        # Whatever the model, details are found with lists of English words.
        latin = [word for word in map(caseless, words) if word.isalpha() and word.isascii()]
        listed = sum(map(name_lists().is_listed, latin))
        self.is_english = listed >= _MIN_SHARE_KNOWN * len(latin)
        if not self.knows_language and self.is_readable:
            self.understated.append(
                f"the model knows only {known:.0%} of the index's words, so it recovers less than "
                "a reader of the language would; train a model on similar text (--lm), and check "
                "that each row is a document"
            )
        elif len(words) > 300 and "be" in words and {"is", "was", "are", "were"}.isdisjoint(words):
            self.understated.append(
                "the words seem to be lemmas, and are left as they are; a reader would restore "
                "their forms"
            )

    def _choose_kind(self, given: Kind | None) -> tuple[Kind, str]:
        inferred: tuple[Kind, str] = "counts", "it counts each word of a document"
        if self.has_positions:
            inferred = "counts", "it keeps the position of each word, and so the text itself"
        elif self.has_pairs:
            inferred = "bigrams", "it holds runs of adjacent words"
        elif self.is_binary:
            inferred = "indicator", "it tells which words a document has, but not how often"
        elif self.stop_words:
            inferred = "stopwords", "it counts words, but leaves out the commonest"
        if given in (None, inferred[0]):
            return inferred
        if given == "bigrams":
            raise BeamstarError(f"{self._index.name} holds no pairs, so its kind cannot be bigrams")
        if self.has_pairs and all(" " in term for term in self._stats.frequencies):
            raise BeamstarError(f"{self._index.name} holds no single words, so its kind is bigrams")
        self.is_binary, self._uses_pairs = given == "indicator", False
        self.drops_stop_words = given == "stopwords"
        if self.has_pairs:
            self.understated.append(f"its pairs are not used, since you gave its kind as {given}")
        return given or inferred[0], f"you said so; it looks like {inferred[0]}"

    def terms(self, document: IndexedDocument) -> Sequence[str]:
        """A row's terms, in their stored order, as the analyzer names them."""
        document = self._spaced(without_zeros(document))
        if not self._index.hashing:
            return document.terms
        entries = zip(document.terms, document.values, strict=True)
        return [f"#-{term[1:]}" if value < 0 else term for term, value in entries]

    def evidence(self, document: IndexedDocument, ordered: Sequence[str] = ()) -> Evidence:
        """A row as evidence. `ordered` lists terms whose order of first occurrence is known."""
        counts = Counter[str]()
        for term, count in zip(self.terms(document), self._counts(document), strict=True):
            counts[term] += count
        order = tuple(dict.fromkeys(word for term in ordered for word in term.split()))
        analyzer = self.analyzer
        if isinstance(analyzer, Subwords) and not self.has_pairs and len(order) < len(counts):
            joined = analyzer.join(counts)
            pieces = analyzer.alternatives(order)
            spelled = analyzer.spell([pieces.get(entry, (entry,))[0] for entry in order])
            whole = (word for _, word in spelled if word in joined.words)
            return replace(joined, order=tuple(dict.fromkeys(whole)))
        evidence = analyzer.evidence(counts, self.has_pairs)
        if self.has_pairs and not self._uses_pairs:
            evidence = Evidence(words=evidence.words)
        entries = evidence.counts() if evidence.ngrams else evidence.words
        order = tuple(entry for entry in order if entry in entries)
        return Evidence(
            words=evidence.words,
            ngrams=evidence.ngrams,
            absent=self._absent(evidence, list(entries)) if self._uses_pairs else frozenset(),
            order=order if len(order) > 1 else (),
            alternatives=analyzer.alternatives(entries),
        )

    def _absent(self, evidence: Evidence, entries: list[str]) -> frozenset[Ngram]:
        if self._index.hashing or len(entries) > 1_000:
            return frozenset()
        listed, joiner = self._stats.frequencies, "_" if self._joins_with_underscores else " "
        pairs = (pair for pair in product(entries, repeat=2) if joiner.join(pair) in listed)
        return frozenset(pairs).difference(evidence.ngrams)

    def _counts(self, document: IndexedDocument) -> list[int]:
        if document.problem:
            raise BeamstarError(document.problem)
        document = without_zeros(document)
        is_signed = self._index.hashing or (self._is_weighted and not self._weighting)
        for term, value in zip(document.terms, document.values, strict=True):
            is_whole = self._is_weighted or not value % 1
            if not (math.isfinite(value) and is_whole and (value > 0 or is_signed)):
                raise BeamstarError(f"the count of {quote(term)} is {value:g}")
        if not self._is_weighted:
            return [abs(int(value)) for value in document.values]
        counts = self._weighting and self._weighting.counts(document.terms, document.values)
        return counts or [1] * len(document.terms)
