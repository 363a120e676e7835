"""From a model's tokens, or a user's text, to words."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike

from beamstar._support.scripts import UNSPACED_CHARACTERS
from beamstar.speech.extra import require
from beamstar.speech.timed_text import Word

UNSPACED = re.compile(rf"[{UNSPACED_CHARACTERS}\u3000-\u303f\uff00-\uff65]")
"""A letter or a mark of a script that puts no spaces between words."""

# A mark that stands alone, as in French, belongs to the word that it opens or follows.
_SPACED_WORD = re.compile(r"(?:[«‹¿¡]\s+)?\S+(?:\s+[»›!?;:%]+[.,]?(?!\S))*")


def word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each word starts and stops, with its punctuation.

    In a script without spaces, a word ends where ICU's dictionaries end one and a line may break.
    """
    for run in _SPACED_WORD.finditer(text):
        edges = {0, len(run[0])}
        if UNSPACED.search(run[0]):
            require("icu4py", "finding words in a script without spaces")
            from icu4py.breakers import LineBreaker, WordBreaker

            words, lines = (
                set(accumulate(map(len, k(run[0], "")))) for k in (WordBreaker, LineBreaker)
            )
            edges |= words & lines
        yield from pairwise(run.start() + edge for edge in sorted(edges))


def is_spaced(text: str, start: int) -> bool:
    """Whether the word at `start` has a space before it, or would have after other text."""
    return text[start - 1].isspace() if start else not UNSPACED.match(text)


def words_of_tokens(
    pieces: Sequence[bytes], starts: ArrayLike, ends: ArrayLike, log_probs: ArrayLike
) -> list[Word]:
    """The words that some tokens spell, given each token's times in seconds and its score.

    A word's times are those of its letters, since a model may write a mark at any time in the
    pause after it. Its probability is the product of theirs. Bytes of half a character are dropped.
    """
    sizes = np.array(list(map(len, pieces)), np.int64)
    token = np.repeat(np.arange(len(pieces)), sizes)
    share = (np.arange(len(token)) - (sizes.cumsum() - sizes)[token]) / sizes[token]
    first, length = np.asarray(starts)[token], np.subtract(ends, starts)[token]
    characters, offsets, offset = [], [], 0
    for character in b"".join(pieces).decode(errors="surrogateescape"):
        size = len(character.encode(errors="surrogateescape"))
        if not "\udc80" <= character <= "\udcff":
            characters.append(character)
            offsets.append((offset, offset + size - 1))
        offset += size
    text, words = "".join(characters), []
    for start, stop in word_spans(text):
        letters = [at for at in range(start, stop) if text[at].isalnum()] or [start, stop - 1]
        low, high = offsets[letters[0]][0], offsets[letters[-1]][1]
        # Only where a token holds several words is its time shared among them.
        opens = not start or token[offsets[start - 1][1]] != token[low] or text[start - 1].isspace()
        closes = stop == len(text) or token[offsets[stop][0]] != token[high]
        begin = first[low] + length[low] * (0 if opens else share[low])
        end = first[high] + length[high] * (1 if closes else share[high] + 1 / sizes[token[high]])
        probability = np.exp(min(np.asarray(log_probs)[token[low] : token[high] + 1].sum(), 0))
        words.append(
            Word(
                float(begin),
                float(end),
                text[start:stop],
                round(float(probability), 4),
                is_spaced(text, start),
            )
        )
    return words
