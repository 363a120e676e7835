"""The phrases of constraints, references and choices, as the tokens of one model."""

import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.search.scorer import Input, Scorer
from beamstar.search.tokenizer import AFTER_WORD, START, Phrase

Phrases: TypeAlias = str | Iterable[Phrase]
"""One text, or several phrases."""

_Item = TypeVar("_Item")
_PHRASES_SHOWN = 5


def phrase_list(phrases: Iterable[_Item]) -> list[_Item]:
    """An argument that is one text or several phrases, as a list."""
    if not isinstance(phrases, Iterable):
        raise BeamstarError(f"expected text or a list of phrases, not {phrases!r:.60}")
    return [cast(_Item, phrases)] if isinstance(phrases, str) else list(phrases)


def token_ids(phrase: Iterable[int]) -> list[int]:
    """A phrase that is given as token ids, checked."""
    tokens = list(phrase) if isinstance(phrase, Iterable) else [None]
    if not all(isinstance(token, Integral) for token in tokens):
        raise BeamstarError(f"a phrase is text or a list of token ids, not {phrase!r:.60}")
    return [int(token) for token in tokens if token is not None]


def checked_text(text: str, name: str) -> str:
    """Refuse text that has no UTF-8, and that no tokens can therefore spell."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BeamstarError(
            f"cannot use {name}: it holds {text[error.start]!r}, half of a surrogate pair"
        ) from None
    return text


def listed(phrases: Sequence[Phrase], conjunction: str) -> str:
    """The first few phrases, for a message."""
    shown = [repr(p if isinstance(p, str) else list(p)) for p in phrases[:_PHRASES_SHOWN]]
    if len(phrases) > _PHRASES_SHOWN:
        shown.append(f"{len(phrases) - _PHRASES_SHOWN:,} more")
    return f" {conjunction} ".join(shown)


def unspellable(phrases: Sequence[Phrase]) -> BeamstarError:
    """The error for unspellable phrases, when the search cannot go on without them."""
    return BeamstarError(f"the model's vocabulary cannot spell {listed(phrases, 'or')}")


def note_left_out(phrases: Sequence[Phrase], of: str) -> None:
    """Warn of unspellable phrases, when the search can go on without them."""
    message = f"{len(phrases):,} of the {of} left out: {unspellable(phrases)}"
    warnings.warn(message, BeamstarWarning, stacklevel=2)


class Speller:
    """Spells phrases for one model, and knows those that its vocabulary cannot write.

    A special token's name in a phrase means that token.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.tokenizer, self.end_ids = scorer.text_tokenizer, scorer.end_ids
        self.usual_context = AFTER_WORD if scorer.continues_input else START
        self._preceding_text = scorer.preceding_text

    def context(self, input: Input) -> str:
        """A short text after which words are tokenized as they are after this input."""
        return self.tokenizer.boundary(self._preceding_text(input))

    @cached_property
    def word_boundary_tokens(self) -> NDArray[np.int64]:
        """The tokens that show that the word before them has ended."""
        return np.union1d(self.tokenizer.word_breaks, np.array(self.end_ids, np.int64))

    def check_can_end(self, option: str) -> None:
        """Refuse an option that ends outputs, if the model has no end token."""
        if not self.end_ids:
            raise BeamstarError(f"{option} needs a model with an end token")

    def special_tokens_in(self, phrase: str) -> set[int]:
        """The special tokens that a phrase names."""
        return {token for name, token in self.tokenizer.special_tokens.items() if name in phrase}

    def is_text(self, phrase: Phrase) -> bool:
        """Whether a phrase can be found in an output's text, rather than only in its tokens."""
        return isinstance(phrase, str) and not self.special_tokens_in(phrase)

    def readings(self, phrase: str) -> set[str]:
        """A phrase as given, and as the tokenizer normalises it, for example to lower case."""
        (tokens,) = self._spell([phrase.strip()], AFTER_WORD)
        folded = b"".join(self.tokenizer.pieces[token] for token in tokens or ())
        return {phrase.strip(), folded.decode(errors="replace").strip()} - {""}

    def reference(self, phrase: Phrase, input: Input) -> list[int]:
        """The tokens of a whole output, with its end token. Unknown words get the unknown token."""
        if isinstance(phrase, str):
            tokens = self._as_output(self.tokenizer.spell(phrase, self.context(input)))
        else:
            tokens = self._without_end(token_ids(phrase))
        return [*tokens, *self.end_ids[:1]]

    def outputs(self, phrases: Sequence[Phrase], after: str) -> list[list[int] | None]:
        """The tokens of an output that starts with each phrase, or None if it cannot be spelled.

        An end token is left off.
        """
        spelled = iter(self._spell([each for each in phrases if isinstance(each, str)], after))
        return [
            (None if (tokens := next(spelled)) is None else self._as_output(tokens))
            if isinstance(phrase, str)
            else self._without_end(token_ids(phrase))
            for phrase in phrases
        ]

    def within(self, phrase: Phrase) -> list[int] | None:
        """The tokens of a phrase that follows other words, or None if it cannot be spelled."""
        if not (phrase := phrase.strip() if isinstance(phrase, str) else token_ids(phrase)):
            raise BeamstarError("a phrase cannot be empty")
        return self._spell([phrase], AFTER_WORD)[0] if isinstance(phrase, str) else phrase

    def _spell(self, texts: list[str], after: str) -> list[list[int] | None]:
        if not texts:
            return []
        try:
            spellings = self.tokenizer.spell_all(texts, after)
        except BeamstarError:  # It has no token for an unknown word.
            if not self.tokenizer.has_vocabulary:
                raise
            if len(texts) == 1:
                return [None]
            return [self._spell([text], after)[0] for text in texts]
        return [
            tokens if self._writes(tokens, text) else None
            for text, tokens in zip(texts, spellings, strict=True)
        ]

    def _writes(self, tokens: list[int], text: str) -> bool:
        if not tokens or not text.strip():
            return not text.strip()
        if self._textless.isdisjoint(tokens):
            return True
        return self._textless.intersection(tokens) <= self.special_tokens_in(text)

    @cached_property
    def _textless(self) -> set[int]:
        return {token for token, piece in enumerate(self.tokenizer.pieces) if not piece}

    def _as_output(self, tokens: list[int]) -> list[int]:
        opening = list(self.tokenizer.opening)
        return self._without_end(tokens if tokens[: len(opening)] == opening else opening + tokens)

    def _without_end(self, tokens: list[int]) -> list[int]:
        return tokens[:-1] if tokens and tokens[-1] in self.end_ids else tokens
