"""Which of a document's details its index shows, and which come back whole.

A word that is in the index is exposed whatever its order. Texts are compared as runs of letters and
digits without case or accents, so that no difference between tokenizers hides a detail.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import filterfalse, zip_longest

from beamstar.auditing.analyzers.base import PIECE, caseless
from beamstar.auditing.exposure.finder import (
    INTERNET_WORDS,
    MONTH_WORDS,
    STREET_WORDS,
    find_details,
)
from beamstar.auditing.exposure.names import NameLists
from beamstar.auditing.records import DetailKind, ExposedDetail
from beamstar.ngram.model import NgramModel

_LIKELY = 0.5  # Without originals, two words are taken to belong together from this confidence.
_FUNCTION_WORDS = frozenset(["the", "of", "and", "for", "to", "in", "on", "at"])
_LARGE_VOCABULARY = 20_000


def _pieces(text: str) -> list[str]:
    return PIECE.findall(caseless(text))


def _spaced(pieces: Sequence[str]) -> str:
    return f" {' '.join(pieces)} "


def _is_ignorable(piece: str) -> bool:
    """Whether a detail is complete without it. Indexes drop single letters and stop words."""
    return (len(piece) == 1 and piece.isascii()) or piece in _FUNCTION_WORDS


class ExposureDetector:
    """Lists the details that a document exposes. It can be pickled."""

    def __init__(self, names: NameLists, watch: Sequence[str], knows_language: bool) -> None:
        self._names, self._knows_language = names, knows_language
        self._watch = {term: pieces for term in watch if (pieces := _pieces(term))}

    def _unknown_to(self, lm: NgramModel) -> Callable[[str], bool]:
        if not self._knows_language or len(lm.vocabulary) < _LARGE_VOCABULARY:
            return lambda word: False
        # scikit-learn leaves "didn" of "didn't".
        ids = lm.text_tokenizer.lookup
        return lambda word: not (all(ids[part] for part in word.split("-")) or ids[f"{word}'t"])

    def _watched(self, has: Callable[[str], bool]) -> list[tuple[DetailKind, str]]:
        """The watched terms of which a document has every word, in any order."""
        return [
            ("watched", term)
            for term, pieces in self._watch.items()
            if has("".join(pieces))
            or all(map(has, [*filterfalse(_is_ignorable, pieces)] or pieces))
        ]

    def is_revealing(self, id: str) -> bool:
        """Whether a document's id is itself a name, an address or a watched term."""
        found = find_details(id.replace("_", " "), self._names, lambda word: False)
        is_watched = self._watched(set(_pieces(id)).__contains__)
        return bool(is_watched) or any(kind in ("name", "address") for *_, kind in found)

    def in_original(
        self, lm: NgramModel, text: str, holds: Callable[[str], bool], recovered: Sequence[str]
    ) -> tuple[list[ExposedDetail], int]:
        """The details of `text` of which the index holds a word, and how many it has in all."""
        found = find_details(text, self._names, self._unknown_to(lm))
        details: list[tuple[DetailKind, str]] = [(k, text[start:stop]) for start, stop, k in found]
        if self._watch:
            # A number may be watched without the spaces and dashes that the text gives it.
            spellings = {"".join(_pieces(each)): each for _, each in details}
            written = set(_pieces(text))
            watched = self._watched(lambda piece: piece in written or holds(piece))
            watched += [
                ("watched", spellings[together])
                for term, pieces in self._watch.items()
                if (together := "".join(pieces)) in spellings and ("watched", term) not in watched
            ]
            details[:0] = watched
        details = list(dict.fromkeys(details))
        return list(_exposed(details, holds, recovered)) if details else [], len(details)

    def in_recovery(
        self,
        lm: NgramModel,
        tokens: Sequence[str],
        confidence: Sequence[float],
        holds: Callable[[str], bool],
    ) -> list[ExposedDetail]:
        """The details of a recovered text. Words that may not belong together are listed apart."""
        tokens = [re.sub(r"^#-?\d+$", "#", token) for token in tokens]  # Hashes of unknown words.
        pairs = zip_longest(tokens, confidence, fillvalue=0.0)
        text = "".join(f"{token}{' ' if float(p) >= _LIKELY else ' | '}" for token, p in pairs)
        found = find_details(text, self._names, self._unknown_to(lm))
        details = self._watched(holds) + [(kind, text[start:stop]) for start, stop, kind in found]
        # The words of an address or a date may not be adjacent in the recovered text.
        rest = set(_pieces(text)).difference(*(_pieces(each) for _, each in details))
        details += [("address", word) for word in sorted(rest & INTERNET_WORDS)[:1]]
        if any(kind == "number" for kind, _ in details):
            details += [("address", word) for word in sorted(rest & STREET_WORDS)]
            details += [("date", word) for word in sorted(rest & MONTH_WORDS)]
        return list(_exposed(list(dict.fromkeys(details)), holds, tokens))


def _exposed(
    details: list[tuple[DetailKind, str]], holds: Callable[[str], bool], recovered: Sequence[str]
) -> Iterator[ExposedDetail]:
    output = _pieces(" ".join(recovered))
    for kind, text in details:
        pieces = _pieces(text)
        wanted, together = [p for p in pieces if not _is_ignorable(p)] or pieces, "".join(pieces)
        if not all(map(holds, wanted)) and holds(together):
            wanted = [together]
        if held := list(filter(holds, wanted)):
            kept = output if wanted is pieces else [p for p in output if not _is_ignorable(p)]
            complete = len(held) == len(wanted)
            whole = complete and (_spaced(wanted) in _spaced(kept) or together in output)
            yield {"kind": kind, "text": text, "words": held, "complete": complete, "whole": whole}
