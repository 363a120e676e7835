"""How the user's watched terms are read, and which of them some words show.

Words are compared without case, accents or endings, and in any order. A term is also found in part,
since an index may have dropped or cut some of it.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import Stemmer

from beamstar._support.scripts import UNSPACED_CHARACTERS
from beamstar.auditing.analyzers.base import PIECE, caseless, pieces_of
from beamstar.auditing.analyzers.dictionary import commonest_words
from beamstar.auditing.analyzers.stems import stem_words
from beamstar.auditing.exposure.finder import TITLES
from beamstar.auditing.exposure.names import NameLists
from beamstar.ngram.default import default_model
from beamstar.recovery.bag.stop_words import load_stop_words

_QUOTED = r'"[^"]+"|“[^”]+”'
_COMMENT = re.compile(r"(?:^|\s)(?:#+|//)(?:\s|$).*")
# A comma parts two terms, but not in "1,500" or "May 5, 2020".
_TERM = re.compile(
    rf"(?:{_QUOTED}|\d,(?=\d{{3}}\b)|\b\d\d?(?:st|nd|rd|th)?, (?=\d{{4}}\b)|[^,;|\t\n，、；])+"
)
_WORD = re.compile(rf"[{UNSPACED_CHARACTERS}]+|(?:[^\W_{UNSPACED_CHARACTERS}]|\*)+")
_COMMON_WORDS = 2_000  # A word among the English model's commonest is no sign of a longer term.
_SHORTEST_INSIDE = 5  # So many Latin letters or digits are also found inside a longer word.
_SHORTEST_NUMBER = 4  # So many digits are a sign of a longer term.
_ENGLISH = ("english", "porter")
_MOST_CACHED = 200_000


class WatchedTerm(NamedTuple):
    text: str
    words: tuple[str, ...]  # Without titles, initials and stop words.
    telling: tuple[str, ...]  # Each of these is enough to list the term, in part.
    is_quoted: bool

    def reading(self) -> str:
        """How it is looked for, for the report."""
        if len(self.words) < 2:
            return "".join(self.words) or "nothing: it has no letter or digit"
        every = f"{' + '.join(self.words)}, in any order"
        if self.is_quoted:
            return f"{every}; only all of them"
        enough = [*self.telling, "most of them"] if len(self.words) > 2 else self.telling
        return f"{every}; in part, {' or '.join(enough)}"


class Match(NamedTuple):
    term: WatchedTerm
    words: list[str]  # Those of the index that matched.
    complete: bool


class _Hits(NamedTuple):
    pieces: set[str]  # The terms' pieces that a word shows.
    fragment_of: Sequence[int]  # The numbers that it may be one group of.


def split_terms(entry: str) -> list[str]:
    """The terms on one line of a list, without its comment."""
    return [term.strip() for term in _TERM.findall(_COMMENT.sub("", entry)) if term.strip()]


def _read_term(text: str, names: NameLists, ranks: dict[str, int]) -> WatchedTerm:
    every = [word for word in _WORD.findall(caseless(text)) if word.strip("*")]
    idle = TITLES.union(load_stop_words("english").words)
    kept = [word for word in every if word not in idle and (word[1:] or not word.isascii())]
    words = tuple(dict.fromkeys(kept or every))
    is_quoted = bool(re.fullmatch(_QUOTED, text)) or not kept

    def is_telling(word: str) -> bool:
        if word.isdigit():
            return len(word) >= _SHORTEST_NUMBER
        return word not in ranks or not names.is_ordinary(word)

    rarest = sorted(words, key=lambda word: (ranks.get(word, 0), len(word)))[-1:]
    telling = () if is_quoted else tuple([*filter(is_telling, words)] or rarest)
    return WatchedTerm(text, words, telling, is_quoted)


def _pieces(word: str) -> list[str]:
    return [word] if "*" in word else PIECE.findall(word)


def _joined(term: WatchedTerm) -> str:
    return "".join(pieces_of(term.text))


class Watchlist:
    """It can be pickled."""

    def __init__(self, entries: Sequence[str], names: NameLists) -> None:
        self.is_english = True
        """Whether only English endings need be tried on Latin letters. Set it before `find`."""
        self._names, self._hits = names, dict[str, _Hits]()
        common = commonest_words(default_model(), _COMMON_WORDS) if entries else []
        ranks = {word: rank for rank, word in enumerate(common)}
        texts = dict.fromkeys(term for entry in entries for term in split_terms(entry))
        self.terms = [_read_term(text, names, ranks) for text in texts]
        self._terms_of: dict[str, list[int]] = defaultdict(list)
        self._spelled: dict[str, set[str]] = defaultdict(set)
        self._fragments: dict[str, list[int]] = defaultdict(list)
        for number, term in enumerate(self.terms):
            pieces, joined = (
                [piece for word in term.words for piece in _pieces(word)],
                _joined(term),
            )
            for piece in pieces:
                self._terms_of[piece].append(number)
                self._spelled[piece].add(piece)
            if "*" not in term.text:
                self._spelled[joined].update(pieces)
                self._spelled["".join(term.words)].update(pieces)
                if len(joined) > _SHORTEST_INSIDE and re.search(r"\d|[a-z][A-Z]", term.text):
                    ends = range(2, len(joined) + 1)
                    for part in {joined[start:end] for end in ends for start in range(end - 1)}:
                        self._fragments[part].append(number)
        self._patterns = [piece for piece in self._terms_of if "*" in piece]
        self._stems: dict[tuple[str, str], set[str]] = defaultdict(set)
        plain = [piece for piece in self._terms_of if "*" not in piece]
        for algorithm in Stemmer.algorithms() if plain else ():
            for piece, stem in zip(plain, stem_words(algorithm, plain), strict=True):
                self._stems[algorithm, stem].add(piece)

    def guesses(self) -> list[str]:
        """The spellings to try where an index hides its words, as hashes do."""
        if not self.terms:
            return []
        written = " ".join(term.text.strip('"“”') for term in self.terms)
        found = [*written.split(), *re.findall(r"\w+", written), *self._spelled]
        found += [f"{piece}s" for piece in self._terms_of if piece.isalpha()]
        common = commonest_words(default_model())
        stems = zip(common, stem_words("english", common), strict=True)
        found += [word for word, stem in stems if ("english", stem) in self._stems]
        found += [word for each in self._patterns for word in common if fnmatchcase(word, each)]
        return [word for word in dict.fromkeys(found) if word and "*" not in word]

    def _forms(self, word: str) -> Iterator[str]:
        """The word, its runs of letters or of digits, and what it holds if no dictionary has it."""
        yield word
        if not self._names.is_listed(word):
            yield from re.findall(r"\d{3,}|\D{3,}", word)
            shortest = _SHORTEST_INSIDE if word.isascii() else 3
            for start in range(len(word) - shortest + 1):
                ends = range(start + shortest, min(len(word), start + 40) + 1)
                yield from (word[start:end] for end in ends)

    def _hits_of(self, word: str) -> _Hits:
        pieces = {piece for form in self._forms(word) for piece in self._spelled.get(form, ())}
        pieces.update(pattern for pattern in self._patterns if fnmatchcase(word, pattern))
        is_english = self.is_english and word.isascii()
        for algorithm in () if word.isdigit() else _ENGLISH if is_english else Stemmer.algorithms():
            for stem in (word, *stem_words(algorithm, [word])):
                pieces.update(self._stems.get((algorithm, stem), ()))
        return _Hits(pieces, self._fragments.get(word, ()))

    def find(self, words: Iterable[str]) -> list[Match]:
        """The terms that these words show, in the list's order. `pieces_of` gives such words."""
        shown, fragments = defaultdict[str, set[str]](set), defaultdict[int, set[str]](set)
        for word in words if self.terms else ():
            if (hits := self._hits.get(word)) is None:
                if len(self._hits) > _MOST_CACHED:
                    self._hits.clear()
                hits = self._hits[word] = self._hits_of(word)
            for piece in hits.pieces:
                shown[piece].add(word)
            for number in hits.fragment_of:
                fragments[number].add(word)
        numbers = {number for piece in shown for number in self._terms_of[piece]}.union(fragments)
        found = (_match(self.terms[n], shown, fragments.get(n, ())) for n in sorted(numbers))
        return list(filter(None, found))


def _match(
    term: WatchedTerm, shown: dict[str, set[str]], fragments: Collection[str]
) -> Match | None:
    held = [word for word in term.words if all(piece in shown for piece in _pieces(word))]
    matched = [each for word in held for piece in _pieces(word) for each in sorted(shown[piece])]
    complete = len(held) == len(term.words)
    in_part = 2 * len(held) > len(term.words) or not set(held).isdisjoint(term.telling)
    if fragments and not complete:  # An index may have dropped one lone digit.
        joined, long = _joined(term), [fragment for fragment in fragments if len(fragment) > 2]
        complete = _covered(joined, fragments) >= len(joined) - 1
        if complete or 2 * _covered(joined, long) > len(joined):
            in_part, matched = True, matched + sorted(fragments, key=joined.index)
    if complete or (in_part and not term.is_quoted):
        return Match(term, list(dict.fromkeys(matched)), complete)
    return None


def _covered(text: str, fragments: Collection[str]) -> int:
    """The most characters of `text` that the fragments can spell, without overlap."""
    most = [0]
    for end in range(1, len(text) + 1):
        fitting = (most[end - len(f)] + len(f) for f in fragments if text.endswith(f, 0, end))
        most.append(max(most[-1], *fitting, 0))
    return most[-1]
