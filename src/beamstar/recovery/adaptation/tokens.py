"""Cutting the examples into tokens in the way that a bag's text was cut.

A bag does not say which tokenizer made it, so the examples are cut in each of the usual ways. Each
bag takes the way that could have made the most of its tokens, and of those the way under which the
examples hold the most of them.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple, TypeAlias

from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import fold, split_words
from beamstar.recovery.bag.lexicon import has_end_mark, split_line
from beamstar.recovery.graph.automaton import NONE

Splitter: TypeAlias = Callable[[str], list[str]]

_PATTERNS = (r"\w\w+", r"\w+", r"[^\W_]+", r"[^\W_]+(?:'[^\W_]+)*")  # scikit-learn's is first.
_WITHOUT_OUTER_MARKS = re.compile(r"\w(?:.*\w)?")


class ExampleToken(NamedTuple):
    """A token of an example."""

    word: str  # as `word_of` gives it
    is_scored: bool  # False for a mark that the model skips
    ends_sentence: bool


@lru_cache(2**16)
def word_of(token: str) -> str:
    """The form in which tokens are compared: folded, and without marks at either end."""
    folded = fold(token)
    found = _WITHOUT_OUTER_MARKS.search(folded)
    return found[0] if found else folded


def is_scored(lm: NgramModel, token: str) -> bool:
    """Whether `token` is anything but a mark that `lm` skips."""
    return token.isalnum() or lm.text_tokenizer.lookup[token] != NONE


class Tokenizations:
    """The examples, cut in each way. A *piece* is what stands between spaces."""

    def __init__(self, lm: NgramModel, texts: Iterable[str]) -> None:
        self._lm, self._texts = lm, [fold(text).split() for text in texts]
        self._splitters: list[Splitter] = [re.compile(each).findall for each in _PATTERNS]
        self._splitters += [split_words, partial(split_line, lm), str.split]
        self._pieces = set(chain.from_iterable(self._texts))
        self._plain = {piece for piece in self._pieces if len(piece) > 1 and piece.isalnum()}
        """Every way leaves these whole."""
        self._parts = lru_cache(None)(self._split_pieces)
        self._words = lru_cache(None)(self._list_words)
        self._ways_that_make = lru_cache(2**16)(self._find_ways)
        self.is_empty = not any(any(map(str.isalnum, piece)) for piece in self._pieces)

    def _split_pieces(self, way: int) -> dict[str, list[str]]:
        return {piece: self._splitters[way](piece) for piece in self._pieces - self._plain}

    def _list_words(self, way: int) -> set[str]:
        return self._plain | set(map(word_of, set[str]().union(*self._parts(way).values())))

    def _find_ways(self, token: str) -> tuple[bool, ...]:
        return tuple(split(fold(token)) == [fold(token)] for split in self._splitters)

    def best_for(self, tokens: list[str]) -> int:
        """The way that suits a bag of these tokens."""
        made = list(map(sum, zip(*map(self._ways_that_make, tokens), strict=True)))
        words = set(map(word_of, tokens))
        ways = [way for way, count in enumerate(made) if count == max(made)]
        return max(ways, key=lambda way: len(words & self._words(way)))

    def cut(self, way: int) -> list[tuple[ExampleToken, ...]]:
        """The tokens of each example."""
        tokens = {piece: [ExampleToken(piece, True, False)] for piece in self._plain}
        for piece, parts in self._parts(way).items():
            tokens[piece] = list(map(self._token, parts))
        return [tuple(chain.from_iterable(map(tokens.__getitem__, text))) for text in self._texts]

    def _token(self, part: str) -> ExampleToken:
        ends_sentence = not part[-1].isalnum() and has_end_mark(part)
        return ExampleToken(word_of(part), is_scored(self._lm, part), ends_sentence)
