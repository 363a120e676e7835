"""`ban`: the output holds none of some phrases."""

from collections.abc import Sequence

import regex

from beamstar.errors import BeamstarError
from beamstar.search.scorer import Input
from beamstar.search.table import Table
from beamstar.search.tokenizer import LETTER, Phrase, is_letter
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import Phrases, Speller, listed, phrase_list


def build(phrases: Phrases, speller: Speller) -> list[Rule]:
    phrases = phrase_list(phrases)
    texts = [phrase for phrase in phrases if isinstance(phrase, str) and speller.is_text(phrase)]
    ids = [phrase for phrase in phrases if not speller.is_text(phrase)]
    if not all(text.strip() for text in texts):
        raise BeamstarError("a phrase cannot be empty")
    rules: list[Rule] = [BannedText(texts, speller)] if texts else []
    return [*rules, BannedTokens(ids, speller)] if ids else rules


class BannedTokens(Rule):
    """The state is the last few tokens."""

    def __init__(self, phrases: Sequence[Phrase], speller: Speller) -> None:
        self.endings: dict[tuple[int, ...], list[int]] = {}
        for *start, last in filter(None, map(speller.within, phrases)):
            self.endings.setdefault(tuple(start), []).append(last)
        self.longest = max(map(len, self.endings), default=0) + 1
        self.description = f"lacks {listed(phrases, 'and')}"

    def advance(self, state: tuple[int, ...], token: int) -> tuple[int, ...]:
        return (*state, token)[-self.longest :]

    def restrict(self, state: tuple[int, ...], table: Table, row: int) -> None:
        for first in range(len(state) + 1):
            table.ban(row, self.endings.get(state[first:], ()))


class BannedText(Rule):
    """Bans whole words, however they are split into tokens: it reads bytes, not ids.

    A token that ends exactly where a phrase does is banned, though the word might have gone on.
    The state is the end of the text with which a phrase starts, after one byte that tells
    whether a word was under way there.
    """

    def __init__(self, phrases: Sequence[str], speller: Speller) -> None:
        self.speller = speller
        self.pieces = pieces = speller.tokenizer.pieces
        texts = {text for phrase in phrases for text in speller.readings(phrase)}
        self.texts = [text.encode() for text in texts]
        self.starts = {text[:count] for text in self.texts for count in range(len(text))}
        self.longest = max(map(len, self.texts))
        self.search = regex.compile("|".join(map(_as_whole_words, texts)), regex.V1).search
        anywhere = regex.compile(b"|".join(map(regex.escape, self.texts))).search
        self.containing = [token for token, piece in enumerate(pieces) if anywhere(piece)]
        self.description = f"lacks {listed(phrases, 'and')}"
        self._banned: dict[bytes, list[int]] = {}

    def start(self, input: Input) -> bytes:
        return b" "

    def advance(self, state: bytes, token: int) -> bytes:
        text = state + self.pieces[token]
        cuts = range(max(len(text) - self.longest, 1), len(text) + 1)
        cut = next(cut for cut in cuts if text[cut:] in self.starts)
        in_word = is_letter(text[:cut].decode(errors="replace")[-1])
        return (b"a" if in_word else b" ") + text[cut:]

    def restrict(self, state: bytes, table: Table, row: int) -> None:
        if state not in self._banned:
            suspects = set(self.containing)
            for text in self.texts:
                for count in range(1, min(len(text), len(state))):
                    if state.endswith(text[:count]):
                        suspects.update(self.speller.tokenizer.starting_with(text[count:]))
            self._banned[state] = [
                token
                for token in suspects
                if self.search((state + self.pieces[token]).decode(errors="replace"), 1)
            ]
        table.ban(row, self._banned[state])


def _as_whole_words(text: str) -> str:
    """A pattern for `text` where it is no part of a longer word."""
    before = f"(?<!{LETTER})" if is_letter(text[0]) else ""
    after = f"(?!{LETTER})" if is_letter(text[-1]) else ""
    return before + regex.escape(text) + after
