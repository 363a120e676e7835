"""The one way between text and a model's tokens.

How a text is spelled depends on what it follows. With GPT-2's vocabulary:

    spell("Positive", after="Sentiment:")      " Positive"   a new word takes a space
    spell("Positive", after="assistant\\n")     "Pos" "itive" but not at the start of a line
    spell(", too", after="me")                 "," " too"    and punctuation never does

`spell` decides on that space. Nothing else in beamstar adds or strips one.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beamstar._support.scripts import UNSPACED_CHARACTERS
from beamstar.errors import BeamstarError

if TYPE_CHECKING:
    import regex

Phrase: TypeAlias = str | Sequence[int]
"""Text, or token ids."""

START = ""
"""The context at the start of a text."""
AFTER_WORD = "a"
"""The context after any word."""

LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED_CHARACTERS}]]"
"""A pattern for part of a word, in a script that puts spaces between words."""

_CLINGING = tuple(".,;:!?)]}…”。，、；：！？）」』")
_TAKES_NO_SPACE_AFTER = (
    rf"(?:[\s\p{{Ps}}{UNSPACED_CHARACTERS}\u3000-\u303f\uff00-\uff65“‘¿¡]"
    r"""|(?<=^|[\s\p{Ps}:=])["'])\Z"""  # a quotation mark that opens
)


@cache
def _compiled(pattern: str) -> "regex.Pattern[str]":
    import regex  # Slow to import, and most runs never need it.

    return regex.compile(pattern, regex.V1)


def is_letter(character: str) -> bool:
    """Whether a character is part of a word, in a script that puts spaces between words."""
    return _compiled(LETTER).match(character) is not None


class Tokenizer:
    """Text to tokens and back. A Scorer holds one as `text_tokenizer`.

    A subclass writes `encode`, `decode` and `pieces`. This base has no vocabulary: it shows tokens
    as numbers, and refuses text.
    """

    special_tokens: Mapping[str, int] = MappingProxyType({})
    """The id of each token that has a name but no text, such as `<extra_id_0>`. `encode` reads
    these names as those tokens, and their pieces are empty."""
    opening: Sequence[int] = ()
    """The tokens without text that the model puts before every output, such as BART's `<s>`."""

    def encode(self, text: str) -> list[int]:
        """The tokens of a text that stands alone, with no start or end token added."""
        raise BeamstarError(_NO_VOCABULARY)

    def decode(self, tokens: Sequence[int]) -> str:
        """The text of generated tokens. No end token is among them."""
        return " ".join(map(str, tokens))

    @cached_property
    def pieces(self) -> Sequence[bytes]:
        """The UTF-8 that each of the model's tokens adds to a text, with the space before a word.

        It is empty for a special, unknown or unused token.
        """
        raise BeamstarError(_NO_VOCABULARY)

    def encode_all(self, texts: Sequence[str]) -> list[list[int]]:
        """`encode` for many texts. Override it where a batch is faster."""
        return [self.encode(text) for text in texts]

    def encode_after(self, texts: Sequence[str], after: str) -> list[list[int]]:
        """The tokens that add exactly each text to the context `after`, with no space put in."""
        return self.encode_all(texts)

    def spell(self, text: str, after: str = START) -> list[int]:
        """The tokens with which the model would write `text` next, after the text `after`."""
        return self.spell_all([text], after)[0]

    def spell_all(self, texts: Sequence[str], after: str = START) -> list[list[int]]:
        """`spell` for many texts."""
        after = self.boundary(after)
        if after == AFTER_WORD:
            texts = [f" {text}" if self._stands_apart(text) else text for text in texts]
        return self.encode_after(texts, after)

    def boundary(self, after: str) -> str:
        """A short context after which everything is spelled as it is after `after`.

        It is `AFTER_WORD` exactly where a new word takes a space.
        """
        if after in (START, AFTER_WORD):
            return after
        if names := [name for name in self.special_tokens if after.endswith(name)]:
            return max(names, key=len)
        if not _compiled(_TAKES_NO_SPACE_AFTER).search(after[-2:]):
            return AFTER_WORD
        return after[-1] if after[-1] not in "\"'" else "("

    def _stands_apart(self, text: str) -> bool:
        if not text or text[0].isspace() or text.startswith(_CLINGING):
            return False
        return not text.startswith(self._special_names)

    @cached_property
    def _special_names(self) -> tuple[str, ...]:
        return tuple(self.special_tokens)

    @property
    def has_vocabulary(self) -> bool:
        """Whether tokens have text."""
        try:
            return self.pieces is not None
        except BeamstarError:
            return False

    @cached_property
    def has_spaces(self) -> bool:
        """Whether the model can put a space between words. If not, a phrase may start anywhere."""
        return True

    @cached_property
    def has_whole_words(self) -> bool:
        """Whether each token is a word."""
        return all(piece.startswith(b" ") for piece in self.pieces if piece)

    @cached_property
    def word_breaks(self) -> NDArray[np.int64]:
        """The tokens whose text shows that the word before them has ended."""
        firsts = [piece[:4].decode(errors="replace")[:1] for piece in self.pieces]
        breaking = {first for first in set(firsts) - {"", "\ufffd"} if not is_letter(first)}
        return np.flatnonzero([first in breaking for first in firsts])

    def starting_with(self, start: bytes) -> Iterator[int]:
        """The tokens whose piece starts with these bytes."""
        place = bisect_left(self._sorted, (start, 0))
        while place < len(self._sorted) and self._sorted[place][0].startswith(start):
            yield self._sorted[place][1]
            place += 1

    @cached_property
    def _sorted(self) -> list[tuple[bytes, int]]:
        return sorted((piece, token) for token, piece in enumerate(self.pieces))


_NO_VOCABULARY = "the model has no vocabulary: give token ids, not text"


class WordTokenizer(Tokenizer):
    """One word for each token, with spaces between words.

    Args:
        words: The word of each token id.
    """

    def __init__(self, words: Sequence[str]) -> None:
        self.words = words

    def encode(self, text: str) -> list[int]:
        try:
            return [self._ids[word] for word in text.split()]
        except KeyError as error:
            raise BeamstarError(f"{error} is not in the vocabulary") from None

    def decode(self, tokens: Sequence[int]) -> str:
        return " ".join(self.words[token] for token in tokens)

    @cached_property
    def pieces(self) -> Sequence[bytes]:
        return [f" {word}".encode() for word in self.words]

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {word: token for token, word in enumerate(self.words)}


class PieceTokenizer(Tokenizer):
    """Tokens that are joined with nothing between them, such as characters.

    A text is spelled with the fewest tokens. The `textless` ones, such as an end, spell nothing.
    """

    def __init__(self, words: Sequence[str], textless: Collection[int]) -> None:
        self.words = words
        self._texts = ["" if token in textless else text for token, text in enumerate(words)]
        self._ids = {text: token for token, text in enumerate(self._texts) if text}
        self._longest = max(map(len, self._ids), default=0)

    def encode(self, text: str) -> list[int]:
        spellings: dict[int, list[int]] = {0: []}  # of the text up to each place
        for stop in range(1, len(text) + 1):
            ways = [
                [*spellings[start], self._ids[text[start:stop]]]
                for start in range(max(stop - self._longest, 0), stop)
                if start in spellings and text[start:stop] in self._ids
            ]
            if ways:
                spellings[stop] = min(ways, key=len)
        if len(text) not in spellings:
            raise BeamstarError(f"{text[max(spellings)]!r} is not in the vocabulary")
        return spellings[len(text)]

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(self._texts[token] for token in tokens)

    def boundary(self, after: str) -> str:
        return super().boundary(after) if self.has_spaces else START

    @cached_property
    def has_spaces(self) -> bool:
        return any(" " in text for text in self._ids)

    @cached_property
    def pieces(self) -> Sequence[bytes]:
        return [text.encode() for text in self._texts]


class SubwordTokenizer(Tokenizer):
    """The base of tokenizers whose `encode` takes any text, and may put a space before it.

    SentencePiece encodes "," alone as "▁,". To learn how it is written inside a text, we encode it
    behind an anchor, and cut the anchor's tokens off.
    """

    _ANCHORS = ("\n", "0", AFTER_WORD, "\u2603")  # No token spans one of these and any text.

    def encode_after(self, texts: Sequence[str], after: str) -> list[list[int]]:
        if after == START:
            return self.encode_all(texts)
        spelled: dict[int, list[int]] = {}
        waiting = list(range(len(texts)))
        after = self.boundary(after)
        for anchor in (after, *self._ANCHORS):
            head = self.encode(anchor)
            if not head or not waiting:  # The tokenizer drops this anchor, or all is done.
                continue
            encoded = self.encode_all([anchor + texts[index] for index in waiting])
            for index, tokens in zip(waiting, encoded, strict=True):
                if tokens[: len(head)] == head:
                    spelled[index] = tokens[len(head) :]
            waiting = [index for index in waiting if index not in spelled]
        return [spelled[i] if i in spelled else self.encode(text) for i, text in enumerate(texts)]
