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
UNKNOWN_HASH = re.compile(r"#-?\d+")
"""What stands for a hash that was not turned back into a word."""


def caseless(text: str) -> str:
    """`text` without case or accents, which an index may or may not keep."""
    if text.isascii():
        return text.lower()
    return fold(without_accents(unicodedata.normalize("NFKC", text)).casefold())


def pieces_of(text: str) -> list[str]:
    return PIECE.findall(caseless(text))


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
    has_hashes = False
    """Whether a term that matches `UNKNOWN_HASH` is one."""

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

    def likeliest(self, terms: Sequence[str]) -> list[str]:
        """The words that these terms most probably stand for."""
        words = self.alternatives(terms)
        return [words.get(term, (term,))[0] for term in terms]

    def expect(self, guesses: Collection[str]) -> None:
        """Let `words_in` give each of these words, where the terms confirm it."""

    def words_in(self, terms: Collection[str]) -> set[str]:
        """The words that these terms show, as `pieces_of` gives them."""
        text = caseless(" ".join(filter(self.is_known, terms) if self.has_hashes else terms))
        return {*PIECE.findall(text), *re.sub(r"[^\w ]", "", text).split()}

    def is_known(self, term: str) -> bool:
        return not (self.has_hashes and UNKNOWN_HASH.fullmatch(term))

    def word_test(self, terms: Collection[str]) -> Callable[[str], bool]:
        """A test of whether these terms reveal a word, given as one of `pieces_of` a text."""
        return self.words_in(terms).__contains__

    def confirms(self, terms: Collection[str], tokens: Sequence[str]) -> set[str]:
        """The words of `tokens` that the terms reveal only to someone who guesses them."""
        return set()

    def share_explained(self, terms: Collection[str], tokens: Collection[str]) -> tuple[int, int]:
        """How many of a document's entries these tokens give, and how many there are."""
        entries = set(fold(" ".join(terms)).split())
        return len(entries.intersection(fold(" ".join(tokens)).split())), len(entries)
