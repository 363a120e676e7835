"""Examining the whole of an index's file, and naming what could not be examined.

A limit holds only if everything in the file was examined. The recovered documents are searched as
they come. This module searches the rest, and lists the blind spots that remain.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, filterfalse
from typing import TYPE_CHECKING, get_args

import regex

from beamstar._support.scripts import UNSPACED_CHARACTERS
from beamstar.auditing.analyzers.base import Analyzer, pieces_of
from beamstar.auditing.analyzers.subwords import Subwords
from beamstar.auditing.exposure.copies import DocumentCopies
from beamstar.auditing.exposure.detector import Original
from beamstar.auditing.exposure.tally import UNSAMPLED, ExposureTally
from beamstar.auditing.index import Passage
from beamstar.auditing.readers.passages import with_json_decoded
from beamstar.auditing.records import BlindSpot, DetailKind, ExposedDetail

if TYPE_CHECKING:
    from beamstar.auditing.preparation import PreparedAudit

_IDS, _VOCABULARY = "the documents' ids", "the vocabulary's words that no document has"
_LANGUAGE_KINDS: list[DetailKind] = ["name", "date", "address"]
_OTHER_SCRIPT = regex.compile(rf"[{UNSPACED_CHARACTERS}]|\p{{Hangul}}|[^\P{{L}}\p{{Latin}}]{{2}}")
_LONG_NUMBER = re.compile(r"[+(]?\d[\d ().-]{7,}\d")  # Such as a telephone number, and no counter.
_HEXADECIMAL = re.compile(r"(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4})+")  # Such as a UUID.


def _digits(text: str) -> str:
    return "".join(pieces_of(text))


class FileSearch:
    """Adds to a tally what lies outside the recovered documents."""

    def __init__(self, audit: "PreparedAudit", tally: ExposureTally) -> None:
        self._audit, self._tally, self._detector = audit, tally, audit.detector
        self._analyzer, self._has_other_script = audit.profile.analyzer, False
        self._copies = DocumentCopies(
            self._analyzer.likeliest(audit.profile.terms(row)) for row in audit.stats.first
        )
        self.holds_text: str | None = None
        """Says where the search met a document's own text, if the reader knew of none."""

    def run(self) -> list[BlindSpot]:
        audit = self._audit
        self._note_script(" ".join(audit.stats.frequencies))
        if audit.chosen is not None:
            self._search_unsampled(audit.chosen)
        if audit.stats.has_ids:
            self._search_ids()
        listed = (Passage(_VOCABULARY, term, "term") for term in audit.index.words)
        self._search(chain(*(read() for read in audit.index.passages), listed))
        return list(self._blind_spots())

    def _note_script(self, text: str) -> None:
        if not (self._has_other_script or text.isascii()):
            words = {word for word in pieces_of(text) if _OTHER_SCRIPT.search(word)}
            self._has_other_script = not all(map(self._detector.allow.test(words), words))

    def _search_unsampled(self, chosen: set[int]) -> None:
        audit, originals = self._audit, self._audit.originals
        with audit.request.options.progress("Searching", audit.stats.documents) as advance:
            for position, _, terms, _, text in audit.rows(None):
                if position not in chosen:
                    original = None
                    if originals and text is not None:
                        original = Original(text, originals.tokens(text, terms))
                    found, _ = self._detector.in_document(self._analyzer, terms, original=original)
                    self._tally.add(found, UNSAMPLED)
                advance(1)

    def _search_ids(self) -> None:
        """An id is expected to be a number or a code, so only a long number counts as one."""
        for document in self._audit.index.documents():
            text = str(document.id)
            if text.isdecimal() and len(text) < 10 and int(text) <= self._audit.stats.documents:
                continue
            if _HEXADECIMAL.fullmatch(text):
                found = self._detector.watched_in(pieces_of(text))
            else:
                self._note_script(text)
                found = self._detector.in_passage(text.replace("_", " "))
            is_number = bool(_LONG_NUMBER.fullmatch(text))
            self._tally.add([each for each in found if is_number or each["kind"] != "number"], _IDS)

    def _search(self, passages: Iterable[Passage]) -> None:
        used, unused = self._audit.stats.frequencies, defaultdict[str, set[str]](set)
        unsure: dict[tuple[str, str], ExposedDetail] = {}  # Listed if nothing else shows the term.
        watched = [term.text for term in self._detector.watch.terms]
        indexed = set(pieces_of(" ".join(used))) if watched else set()
        numbers = {_digits(text) for text in watched if _LONG_NUMBER.fullmatch(text.strip('"“”'))}

        def watch(where: str, words: set[str]) -> None:
            """The rest of a phrase may be words that some document has too."""
            for each in self._detector.watched_in(sorted(words)):
                if not indexed.issuperset(each["words"]):
                    unsure[where, each["text"]] = each

        for where, text, form in with_json_decoded(passages):
            if form == "text":
                self._note_script(text)
                self._tally.add(self._detector.in_passage(text), where)
                is_known = self.holds_text or self._audit.index.holds_text
                if not is_known and self._copies.is_in(text):
                    self.holds_text = f"it holds text as written, in {where}"
            elif form == "term":
                if text not in used and (term := self._audit.profile.spaced(text)):
                    unused[where].add(term)
            elif watched and form == "key":
                watch(where, {text})
            elif watched:  # Its other numbers may be counts or the ids of words.
                long = numbers and numbers.intersection(map(_digits, _LONG_NUMBER.findall(text)))
                watch(where, long.union(filterfalse(str.isdigit, set(pieces_of(text)))))
        for where, terms in unused.items():
            self._note_script(" ".join(terms))
            self._tally.add(self._in_terms(terms), where)
            if watched and isinstance(self._analyzer, Subwords):
                watch(where, self._analyzer.spelled_with(terms, used))
            elif watched and not self._analyzer.has_hashes:
                watch(where, indexed.union(pieces_of(" ".join(terms))))
        for (where, term), detail in unsure.items():
            if not self._tally.watched[term]["places"]:
                self._tally.add([detail], where)

    def _in_terms(self, terms: Collection[str]) -> list[ExposedDetail]:
        # The whole of a vocabulary of subwords can spell anything, so each is taken alone.
        analyzer = Analyzer() if isinstance(self._analyzer, Subwords) else self._analyzer
        marks = "#@Ġ▁" if analyzer is not self._analyzer else ""
        return self._detector.in_document(analyzer, sorted(term.strip(marks) for term in terms))[0]

    def _blind_spots(self) -> Iterator[BlindSpot]:
        audit, profile = self._audit, self._audit.profile
        reasons = [*audit.index.unread, *profile.unread]
        if count := audit.stats.unreadable:
            reasons.append(f"{count:,} of its documents could not be read; mend or remove them")
        yield from (BlindSpot(reason=each, kinds=list(get_args(DetailKind))) for each in reasons)
        if audit.index.hashing:
            yield from self._of_hashed_columns()
        if self._has_other_script or not profile.is_english:
            yield {
                "reason": "it has words that are not English, and the audit knows the names, dates "
                "and addresses only of English text",
                "kinds": _LANGUAGE_KINDS,
            }
        if not all(term.words for term in self._detector.watch.terms):
            reason = "a watched term has no letter or digit, and so cannot be looked for"
            yield {"reason": reason, "kinds": ["watched"]}

    def _of_hashed_columns(self) -> Iterator[BlindSpot]:
        """Many words share a column, so only the originals can say which of them it stands for."""
        from beamstar.auditing.analyzers.hashes import Hashes

        audit, hashes, originals = self._audit, self._analyzer, self._audit.originals
        assert isinstance(hashes, Hashes)
        if originals and all(
            hashes.is_made_from(
                set(row.document.terms), originals.tokens(row.text or "", row.terms)
            )
            for row in audit.rows(None)
        ):
            return
        kinds = list(get_args(DetailKind))
        if hashes.names_every_column and not any("*" in t for t in self._tally.watched):
            kinds.remove("watched")  # Each was hashed, and looked for.
        reason = "a hashed column may stand for a word that the audit did not try"
        remedy = "the originals lack some of those words" if originals else "--originals settles it"
        yield {"reason": f"{reason}; {remedy}", "kinds": kinds}
