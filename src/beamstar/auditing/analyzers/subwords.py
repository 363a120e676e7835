"""Indexes of subwords: WordPiece's `##son`, BPE's `Ġjohn` or `john@@`, and SentencePiece's `▁john`.

Where the index keeps their order, pieces are ordered first and joined afterwards. Otherwise they
are joined first, into the dictionary's words that use up the most pieces.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from beamstar.auditing.analyzers.base import PIECE, Analyzer, pieces_of
from beamstar.ngram.text import fold
from beamstar.recovery.evidence.facts import Evidence

_SCHEMES = {"##": r"##\w", "Ġ": r"Ġ\w", "▁": r"▁\w", "@@": r"\w+@@$"}
_SPECIAL = re.compile(r"\[(CLS|SEP|PAD|MASK)\]|</?s>|<pad>|<\|\w+\|>")
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + position): byte
    for position, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}
"""How byte-level BPE writes each byte."""


def find_scheme(words: Collection[str]) -> str | None:
    """The mark of an index's subwords, if over 1% of its words have it."""
    counts = {mark: sum(map(bool, map(re.compile(p).match, words))) for mark, p in _SCHEMES.items()}
    best = max(counts, key=counts.__getitem__)
    return best if 100 * counts[best] > len(words) else None


class _Piece(NamedTuple):
    text: str
    starts: bool = True  # It can start a word.
    follows: bool = False  # It can continue a word.
    ends: bool = True  # It can end a word.


class Subwords(Analyzer):
    description = "its terms are subwords, which were joined into words"
    understates = (
        "subwords are joined with a dictionary, so those of a rare name or a number may be joined "
        "wrongly, where a reader could tell"
    )

    def __init__(self, mark: str, dictionary: Sequence[str]) -> None:
        self._mark, self._guesses = mark, set[str]()
        self._ranks = {word: rank for rank, word in enumerate(dictionary)}
        self._prefixes = {word[:end] for word in dictionary for end in range(1, len(word))}

    def _piece(self, term: str, mark: str = "") -> _Piece:
        mark = mark or self._mark
        text = term.replace(mark, "") if term.strip("#@") else term
        if mark == "Ġ" and set(text) <= _BYTES.keys():
            text = bytes(map(_BYTES.__getitem__, text)).decode(errors="ignore").strip()
        if _SPECIAL.fullmatch(term):
            return _Piece("")
        if mark == "@@":
            return _Piece(text, follows=True, ends=text == term)
        is_marked = term.startswith(mark) and term != text
        follows = is_marked if mark == "##" else not is_marked and bool(PIECE.search(text))
        return _Piece(text, not follows, follows)

    def alternatives(self, entries: Iterable[str]) -> dict[str, tuple[str, ...]]:
        """Each piece as WordPiece writes it, so that the model can read the whole words."""
        pieces = {entry: self._piece(entry) for entry in entries if self._mark in "Ġ▁"}
        return {e: ("##" * p.follows + p.text if p.text else "[PAD]",) for e, p in pieces.items()}

    def spell(self, tokens: Sequence[str]) -> list[tuple[int, str]]:
        words: list[tuple[int, str]] = []
        before, mark = _Piece(""), "@@" if self._mark == "@@" else "##"
        for position, token in enumerate(tokens):
            piece = self._piece(token, mark)
            if not before.ends or (not piece.starts and before.text[-1:].isalnum()):
                words[-1] = words[-1][0], words[-1][1] + piece.text
            else:
                words.append((position, piece.text))
            before = piece
        return [(position, word) for position, word in words if word]

    def join(self, counts: Mapping[str, int]) -> Evidence:
        """The words of pieces whose order is not known."""
        left = Counter[_Piece]()
        for term in sorted(counts):
            left[self._piece(term)] += counts[term]
        del left[_Piece("")]
        words = Counter[str]()
        tails = [piece for piece in left if piece.follows and piece.text]
        spellings = [s for head in left if head.starts for s in self._spellings((head,), tails)]
        for pieces in sorted(spellings, key=self._preference):
            uses = Counter(pieces)
            while left >= uses:
                words["".join(piece.text for piece in pieces)] += 1
                left -= uses
        # Attach each leftover suffix to the rarest first piece, which probably starts a name.
        loose = [p for p in left.elements() if not p.starts and fold(p.text) not in self._ranks]
        for piece in sorted(left.elements(), key=lambda piece: -self._rank(piece.text)):
            if piece.starts and loose and piece.text.isalnum() and self._rank(piece.text) > 3_000:
                left[loose[0]] -= 1
                left[piece] -= 1
                words[piece.text + loose.pop(0).text] += 1
        words.update(piece.text for piece in left.elements() if piece.text)
        return Evidence(words=words)

    def _rank(self, text: str) -> int:
        return self._ranks.get(fold(text), len(self._ranks))

    def _spellings(
        self, pieces: tuple[_Piece, ...], tails: list[_Piece]
    ) -> Iterator[tuple[_Piece, ...]]:
        """The dictionary's words that are `pieces` followed by any of `tails`."""
        text = fold("".join(piece.text for piece in pieces))
        if len(pieces) > 1 and text in self._ranks and pieces[-1].ends:
            yield pieces
        if text in self._prefixes and (self._mark != "@@" or not pieces[-1].ends):
            for tail in tails:
                yield from self._spellings((*pieces, tail), tails)

    def _preference(self, pieces: tuple[_Piece, ...]) -> tuple[int, int]:
        """A long word is the least likely to be spelled by chance."""
        text = "".join(piece.text for piece in pieces)
        return -len(text), self._rank(text)

    def likeliest(self, terms: Sequence[str]) -> list[str]:
        return list(self.join(Counter(" ".join(terms).split())).words)

    def _texts(self, terms: Collection[str]) -> set[str]:
        texts = (self._piece(part).text for term in terms for part in term.split())
        return set(pieces_of(" ".join(texts)))

    def expect(self, guesses: Collection[str]) -> None:
        self._guesses = set(pieces_of(" ".join(guesses)))

    def words_in(self, terms: Collection[str]) -> set[str]:
        return self._texts(terms).union(filter(self.word_test(terms), self._guesses))

    def spelled_with(self, unused: Collection[str], used: Collection[str]) -> set[str]:
        """The expected words that an erased row may have had, if it left the `unused` pieces.

        A row leaves no unused `[PAD]`. A tokenizer's own vocabulary does, and it spells any word.
        """
        if any(map(_SPECIAL.fullmatch, unused)):
            return set()
        pieces, words = self._texts(unused), filter(self.word_test([*unused, *used]), self._guesses)
        return {word for word in words if any(piece in word for piece in pieces)}

    def word_test(self, terms: Collection[str]) -> Callable[[str], bool]:
        pieces = self._texts(terms)

        def can_spell(word: str) -> bool:
            ends = {0}
            for end in range(1, len(word) + 1):
                if any(word[start:end] in pieces for start in ends):
                    ends.add(end)
            return len(word) in ends

        return can_spell

    def share_explained(self, terms: Collection[str], tokens: Collection[str]) -> tuple[int, int]:
        words = self.join(Counter(" ".join(terms).split())).words
        return super().share_explained(words.keys(), tokens)
