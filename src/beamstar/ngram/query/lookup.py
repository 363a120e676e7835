"""From tokens as people type them to a model's word ids."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from beamstar.errors import BeamstarError
from beamstar.ngram.formats.store import Traits
from beamstar.ngram.text import MARKERS, TOKENIZERS, encode, fold, is_punctuation, normalize
from beamstar.ngram.trie import END, START, UNKNOWN
from beamstar.ngram.vocabulary import Vocabulary
from beamstar.search.tokenizer import Tokenizer

SKIPPED = -1
"""The id of a token that scoring passes over."""

_REMEMBERED = 2**17


class WordLookup(dict[str, int]):
    """The id of any token. Recent answers are remembered."""

    def __init__(self, traits: Traits, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._traits, self._vocabulary = traits, vocabulary

    def __missing__(self, token: str) -> int:
        if len(self) >= _REMEMBERED:
            self.clear()
        self[token] = found = self._find(token)
        return found

    def scored(self, tokens: Iterable[str]) -> list[int]:
        """The ids of the tokens that count."""
        return [word for word in map(self.__getitem__, tokens) if word != SKIPPED]

    def _find(self, token: str) -> int:
        is_prose = self._traits.tokenizer == "words"
        for spelling in self._spellings(token):
            if (found := self._vocabulary.find(spelling)) is not None:
                is_marker = found in (START, END)
                return UNKNOWN if is_marker and (is_prose or spelling != token) else found
        if is_prose and not self._traits.knows_punctuation and is_punctuation(token):
            return SKIPPED
        return UNKNOWN

    def _spellings(self, token: str) -> Iterator[str]:
        yield token
        if not self._traits.folds:
            return
        yield normalize(token)
        folded = normalize(token.upper()) if self._traits.casing == "upper" else fold(token)
        yield folded
        if self._traits.tokenizer == "words" and not self._traits.knows_punctuation:
            yield folded.removesuffix(".")  # "Mr." is "mr" to such a model.


class NgramTokenizer(Tokenizer):
    """Converts between text and an n-gram model's word ids. A word that it lacks is `<unk>`."""

    def __init__(self, traits: Traits, vocabulary: Vocabulary) -> None:
        self.lookup = WordLookup(traits, vocabulary)
        self._split, self._vocabulary = TOKENIZERS[traits.tokenizer], vocabulary

    def split(self, text: str) -> list[str]:
        """The tokens of `text`, as they are spelled there."""
        if not isinstance(text, str):
            raise BeamstarError(f"an n-gram model reads a str, not a {type(text).__name__}")
        return self._split(text)

    def encode(self, text: str) -> list[int]:
        return self.lookup.scored(self.split(text))

    def decode(self, tokens: Sequence[int]) -> str:
        return " ".join(self._vocabulary[token] for token in tokens)

    @cached_property
    def pieces(self) -> Sequence[bytes]:
        words = self._vocabulary[len(MARKERS) :]
        return [b""] * len(MARKERS) + [encode(f" {word}") for word in words]
