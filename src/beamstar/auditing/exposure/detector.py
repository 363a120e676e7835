"""Which details a document's entries show, and which of them come back whole.

A word that is in the index is exposed whatever its order. Texts are compared as runs of letters and
digits without case or accents, so that no difference between tokenizers hides a detail. An original
can only add to what the entries show by themselves.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import filterfalse, zip_longest
from typing import NamedTuple, TypeAlias

from beamstar.auditing.analyzers.base import Analyzer, caseless, pieces_of
from beamstar.auditing.exposure.finder import (
    INTERNET_WORDS,
    MONTH_WORDS,
    STREET_WORDS,
    find_details,
)
from beamstar.auditing.exposure.names import NameLists, WordClass
from beamstar.auditing.exposure.watchlist import Match, Watchlist, split_terms
from beamstar.auditing.records import DetailKind, ExposedDetail

_FoundDetail: TypeAlias = tuple[DetailKind, str]

_LIKELY = 0.5  # Without originals, two words are taken to belong together from this confidence.
_FUNCTION_WORDS = frozenset(["the", "of", "and", "for", "to", "in", "on", "at"])


class Original(NamedTuple):
    text: str
    tokens: Sequence[str]


def _composed(text: str) -> str:
    """The finder's patterns would end a word at a combining accent."""
    return unicodedata.normalize("NFKC", text)


def _is_ignorable(piece: str) -> bool:
    """Whether a detail is complete without it. Indexes drop single letters and stop words."""
    return (len(piece) == 1 and piece.isascii()) or piece in _FUNCTION_WORDS


def _needed(text: str) -> list[str]:
    pieces = pieces_of(text)
    return [*filterfalse(_is_ignorable, pieces)] or pieces


class _OutputWords:
    """A text's words, in which to look for a run."""

    def __init__(self, pieces: Sequence[str]) -> None:
        self.is_empty, self._whole = not pieces, f" {' '.join(pieces)} "
        self._kept = f" {' '.join(filterfalse(_is_ignorable, pieces))} "

    def has(self, words: Sequence[str]) -> bool:
        run = f" {' '.join(words)} "
        return run in self._whole or run in self._kept


class AllowList:
    """Terms that are known to be harmless. One counts only where all its words are present."""

    def __init__(self, entries: Sequence[str]) -> None:
        terms = [term for entry in entries for term in split_terms(entry)]
        self._patterns = [caseless(term) for term in terms if "*" in term]
        self._by_first_word: dict[str, list[list[str]]] = defaultdict(list)
        for term in terms:
            if "*" not in term and (words := _needed(term)):
                for spelling in (words, ["".join(pieces_of(term))]):
                    self._by_first_word[spelling[0]].append(spelling)

    def __bool__(self) -> bool:
        return bool(self._patterns or self._by_first_word)

    def test(self, present: set[str]) -> Callable[[str], bool]:
        """A test of whether a detail is allowed, in a text that has these words."""
        terms = (term for word in present for term in self._by_first_word.get(word, ()))
        allowed = {word for term in terms if present.issuperset(term) for word in term}
        return lambda text: (
            allowed.issuperset(_needed(text))
            or any(fnmatchcase(caseless(text), pattern) for pattern in self._patterns)
        )


class ExposureDetector:
    """Lists the details that a document exposes. It can be pickled."""

    def __init__(self, names: NameLists, watch: Watchlist, allow: AllowList) -> None:
        self.names, self.watch, self.allow = names, watch, allow

    def in_document(
        self,
        analyzer: Analyzer,
        terms: Collection[str],
        recovered: Sequence[str] | None = None,
        confidence: Sequence[float] = (),
        original: Original | None = None,
    ) -> tuple[list[ExposedDetail], int]:
        """The details of which `terms` hold a word, and how many the document has in all.

        `confidence` is that of each adjacent pair of the `recovered` tokens.
        """
        tokens = analyzer.likeliest(list(terms)) if recovered is None else recovered
        if analyzer.has_hashes:
            tokens = [token if analyzer.is_known(token) else "#" for token in tokens]
        written = self._in_text(original.text) if original else []
        alone = self._in_tokens(tokens, recovered is not None, confidence)
        if not (written or alone or self.watch.terms):
            return [], 0
        covered = {(kind, piece) for kind, text in written for piece in pieces_of(text)}
        covered.update((kind, "".join(pieces_of(text))) for kind, text in written)
        alone = [
            (k, text) for k, text in alone if any((k, p) not in covered for p in _needed(text))
        ]
        found, pieces = written + alone, pieces_of(" ".join(tokens))
        if self.allow:
            is_allowed = self.allow.test({*pieces, *pieces_of(original.text if original else "")})
            found = [each for each in found if not is_allowed(each[1])]
        confirmed = analyzer.confirms(terms, original.tokens) if original else set()
        test = analyzer.word_test(terms)

        def holds(word: str) -> bool:
            return word in confirmed or test(word)

        output, watched, hidden = _OutputWords([] if recovered is None else pieces), [], []
        if self.watch.terms:
            matches = self.watch.find(analyzer.words_in(terms) | confirmed)
            watched = [_watched(match, output) for match in matches]
            listed = {match.term for match in matches}
            in_text = self.watch.find(pieces_of(original.text)) if original else ()
            hidden = [m.term.text for m in in_text if m.complete and m.term not in listed]
        found = list(dict.fromkeys([*(("watched", text) for text in hidden), *found]))
        return [*watched, *_exposed(found, holds, output)], len(watched) + len(found)

    def in_passage(self, text: str) -> list[ExposedDetail]:
        """The details of a text that the file holds as it was written."""
        pieces, found = pieces_of(text), self._in_text(text)
        if self.allow:
            is_allowed = self.allow.test(set(pieces))
            found = [each for each in found if not is_allowed(each[1])]
        return [*self.watched_in(pieces), *_exposed(found, lambda _: True, _OutputWords(pieces))]

    def watched_in(self, words: Sequence[str]) -> list[ExposedDetail]:
        return [_watched(match, _OutputWords(words)) for match in self.watch.find(words)]

    def _in_text(self, text: str) -> list[_FoundDetail]:
        found = find_details(text := _composed(text), self.names)
        return list(dict.fromkeys((kind, text[start:stop]) for start, stop, kind in found))

    def _in_tokens(
        self, tokens: Sequence[str], are_ordered: bool, confidence: Sequence[float]
    ) -> list[_FoundDetail]:
        """Which words are listed does not depend on `confidence`: it only groups them."""
        tokens = list(map(_composed, tokens))
        text = (" " if are_ordered else " | ").join(tokens)
        spans, found = find_details(text, self.names), list[_FoundDetail]()
        if spans and are_ordered:
            pairs = zip_longest(tokens, confidence, fillvalue=0.0)
            parted = "".join(
                f"{token}{' ' if float(p) >= _LIKELY else chr(0)}" for token, p in pairs
            )
        for start, stop, kind in spans:
            is_parted = are_ordered and kind in ("name", "number")
            parts = parted[start:stop].split("\0") if is_parted else [text[start:stop]]
            found += [(kind, part) for part in parts if kind != "number" or len(part) > 1]
            if kind == "address":  # A name that happens to stand before "road" is a name too.
                words = filter(str.isalpha, text[start:stop].split())
                found += [("name", word) for word in words if self._is_name(word)]
        # The words of an address or a date may not be adjacent in the recovered text.
        loose = set(text.lower().split()).difference(*(pieces_of(each) for _, each in found))
        found += [("address", word) for word in sorted(loose & INTERNET_WORDS)[:1]]
        if any(kind == "number" for kind, _ in found):
            found += [("address", word) for word in sorted(loose & STREET_WORDS)]
            found += [("date", word) for word in sorted(loose & MONTH_WORDS)]
        return found

    def _is_name(self, word: str) -> bool:
        return self.names.classify(caseless(word)) == WordClass.NAME


def _watched(match: Match, output: _OutputWords) -> ExposedDetail:
    text = match.term.text
    is_together = output.has(match.words) or output.has(_needed(text))
    return {
        "kind": "watched",
        "text": text,
        "words": match.words,
        "complete": match.complete,
        "whole": match.complete and (is_together or len(match.words) == 1),
    }


def _exposed(
    details: Iterable[_FoundDetail], holds: Callable[[str], bool], output: _OutputWords
) -> Iterator[ExposedDetail]:
    for kind, text in details:
        wanted, together = _needed(text), "".join(pieces_of(text))
        if not all(map(holds, wanted)) and holds(together):
            wanted = [together]
        if held := list(filter(holds, wanted)):
            complete = len(held) == len(wanted)
            # One word needs no order, unless the search chose another form of it.
            is_together = len(wanted) == 1 if output.is_empty else output.has(wanted)
            whole = complete and (is_together or output.has([together]))
            yield {"kind": kind, "text": text, "words": held, "complete": complete, "whole": whole}
