"""The base analyzer, for an index whose terms are plain words."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from beamstar._support.scripts import UNSPACED_CHARACTERS
from beamstar.ngram.text import fold
from beamstar.recovery.evidence.facts import Evidence

UNSPACED = re.compile(rf"[{UNSPACED_CHARACTERS}]+")
"""A run in a script that puts no spaces between words."""
PIECE = re.compile(rf"[{UNSPACED_CHARACTERS}]|[^\W_{UNSPACED_CHARACTERS}]+")
"""A run of letters and digits, or one character of those scripts. Tokenizers differ on the rest."""


def caseless(text: str) -> str:
    """`text` without case or accents, which an index may or may not keep."""
    return text.lower() if text.isascii() else fold(without_accents(text))


def without_accents(text: str) -> str:
    return unicodedata.normalize(
        "NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    )


class Analyzer:
    """Relates an index's terms to the words of its texts. It can be pickled."""

    description = ""
    """What was done to the words, and how the audit undoes it."""
    understates = ""
    """Why a recipient may get more from such an index than the audit does."""

    def evidence(self, counts: Mapping[str, int], has_ngrams: bool) -> Evidence:
        """A document's terms as words and n-grams.

        Without `has_ngrams`, a term of several words is a phrase, such as "New York".
        """
        words, ngrams = Counter[str](), Counter[tuple[str, ...]]()
        for term, count in counts.items():
            parts = term.split()
            if len(parts) > 1:
                ngrams[tuple(parts)] += count
            for part in parts if len(parts) == 1 or not has_ngrams else ():
                words[part] += count
        return Evidence(words=words, ngrams=ngrams)

    def alternatives(self, entries: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """The candidate words of each entry that is not itself a word, such as a stem."""
        return {}

    def spell(self, tokens: Sequence[str]) -> list[tuple[int, str]]:
        """Join ordered entries into words, each with the position of its first entry."""
        return list(enumerate(tokens))

    def word_test(self, terms: Collection[str]) -> Callable[[str], bool]:
        """A test of whether these terms reveal a word, given as a `PIECE` of `caseless` text."""
        text = caseless(" ".join(terms))
        return {*PIECE.findall(text), *re.sub(r"[^\w ]", "", text).split()}.__contains__

    def confirms(self, terms: Collection[str], tokens: Sequence[str]) -> set[str]:
        """The words of `tokens` that the terms reveal only if a whole n-gram is guessed."""
        return set()

    def share_explained(self, terms: Collection[str], tokens: Collection[str]) -> tuple[int, int]:
        """How many of a document's entries these tokens give, and how many there are."""
        entries = set(fold(" ".join(terms)).split())
        return len(entries.intersection(fold(" ".join(tokens)).split())), len(entries)
