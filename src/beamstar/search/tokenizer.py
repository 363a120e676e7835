"""From the text of a constraint to a model's tokens, leading spaces included."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from numbers import Integral
from typing import TypeAlias

import numpy as np
import regex
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.search.scorer import Scorer

Phrase: TypeAlias = str | Sequence[int]
"""Text, or token ids."""

LETTER = (
    r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
)
"""Part of a word, in a script that puts spaces between words."""
is_letter = regex.compile(LETTER, regex.V1).match


def output_tokens(scorer: Scorer, phrase: Phrase) -> list[int]:
    """The tokens of an output that starts with `phrase`. An end token is left off."""
    if not isinstance(phrase, str):
        tokens = token_ids(phrase)
        return tokens[:-1] if tokens and tokens[-1] in scorer.end_ids else tokens
    apart = scorer.continues_input and regex.match(r"[^\s.,;:!?)\]]", phrase)
    return scorer.opening() + scorer.encode(f" {phrase}" if apart else phrase)


def token_ids(phrase: Iterable[int]) -> list[int]:
    tokens = list(phrase) if isinstance(phrase, Iterable) else [None]
    if not all(isinstance(token, Integral) for token in tokens):
        raise BeamstarError(f"a phrase is text or a list of token ids, not {phrase!r:.60}")
    return [int(token) for token in tokens if token is not None]


class Speller:
    """What constraints need to know of one vocabulary. Each table is made when first used."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer

    @cached_property
    def pieces(self) -> Sequence[bytes]:
        return self.scorer.pieces()

    @cached_property
    def has_whole_words(self) -> bool:
        return all(piece.startswith(b" ") for piece in self.pieces if piece)

    @cached_property
    def word_closers(self) -> NDArray[np.int64]:
        """The tokens that show that the word before them has ended."""
        firsts = (piece.decode(errors="replace")[:1] for piece in self.pieces)
        mask = np.array([first not in ("", "\ufffd") and not is_letter(first) for first in firsts])
        mask[list(self.scorer.end_ids)] = True
        return np.flatnonzero(mask)

    @cached_property
    def _sorted(self) -> list[tuple[bytes, int]]:
        return sorted((piece, token) for token, piece in enumerate(self.pieces))

    def starting_with(self, start: bytes) -> Iterator[int]:
        """The tokens whose piece starts so."""
        place = bisect_left(self._sorted, (start, 0))
        while place < len(self._sorted) and self._sorted[place][0].startswith(start):
            yield self._sorted[place][1]
            place += 1

    def readings(self, phrase: str) -> set[str]:
        """A phrase as it is written, and as the model folds it."""
        pieces = [self.pieces[token] for token in self.scorer.encode(f" {phrase.strip()}")]
        folded = b"".join(pieces).decode(errors="replace") if all(pieces) else ""
        return {phrase.strip(), folded.strip()} - {""}

    def output(self, phrase: Phrase) -> list[int]:
        """`output_tokens`, for a phrase that must come out as it is written."""
        tokens = output_tokens(self.scorer, phrase)
        if isinstance(phrase, str) and phrase.strip():
            self._check(phrase, tokens[len(self.scorer.opening()) :])
        return tokens

    def within(self, phrase: Phrase) -> list[int]:
        """The tokens of a phrase that follows other words."""
        if not isinstance(phrase, str):
            tokens = token_ids(phrase)
        elif phrase.strip():
            self._check(phrase, tokens := self.scorer.encode(f" {phrase.strip()}"))
        else:
            tokens = []
        if not tokens:
            raise BeamstarError("a phrase cannot be empty")
        return tokens

    def _check(self, phrase: str, tokens: list[int]) -> None:
        if not tokens or not all(self.pieces[token] for token in tokens):
            raise BeamstarError(f"the model's vocabulary cannot spell {phrase!r}")
