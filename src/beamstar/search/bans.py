"""Phrases that an output must hold, and phrases that it must not."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from beamstar.search.rules import Rule, listed
from beamstar.search.spelling import LETTER, Phrase, Speller, is_letter
from beamstar.search.table import Table

_START = -1  # Stands before the first token, so that a spelling can be tied to that place.


class _Spelling(NamedTuple):
    tokens: tuple[int, ...]
    ends_word: bool


class _Progress(NamedTuple):
    unmet: tuple[int, ...]
    tail: tuple[int, ...]  # the longest end of the output with which an unmet phrase starts
    closing: bool  # a phrase has just been met, and its last word must end here
    owed: int
    missing: tuple[int, int]
    wanted: tuple[int, ...]


class Required(Rule):
    """Each set of alternatives must have a member in the output. Members may overlap."""

    def __init__(self, speller: Speller, sets: Sequence[Sequence[Phrase]]) -> None:
        self.speller = speller
        self.sets = [[s for phrase in each for s in self._spellings(phrase)] for each in sets]
        self.costs = [
            min((len(s.tokens) for s in each if s.tokens[0] != _START), default=1)
            for each in self.sets
        ]
        self.description = " and ".join(
            f"holds {listed(each, 'or') or 'one of none'}" for each in sets
        )
        self._known: dict[tuple[tuple[int, ...], tuple[int, ...], bool], _Progress] = {}
        self._relevant = {t for each in self.sets for spelling in each for t in spelling.tokens}
        self._relevant |= set(speller.scorer.opening())
        self.start = self._progress(tuple(range(len(sets))), (_START,), False)

    def after(self, state: _Progress, token: int) -> _Progress:
        if token not in self._relevant:
            return self._progress(state.unmet, (), False)
        tail = (*state.tail, token)
        met = [
            (i, s) for i in state.unmet for s in self.sets[i] if tail[-len(s.tokens) :] == s.tokens
        ]
        done = {i for i, _ in met}
        unmet = tuple(i for i in state.unmet if i not in done)
        return self._progress(unmet, tail, any(spelling.ends_word for _, spelling in met))

    def restrict(self, state: _Progress, table: Table, row: int) -> None:
        if state.unmet:
            table.withhold(row, self.speller.scorer.end_ids)
        if state.closing:
            table.ban(row, self.speller.inside_words)

    def complete(self, state: _Progress) -> bool:
        return not state.unmet

    def owed(self, state: _Progress) -> int:
        return state.owed

    def missing(self, state: _Progress) -> tuple[int, int]:
        return state.missing

    def wanted(self, state: _Progress) -> Sequence[int]:
        return state.wanted

    def _spellings(self, phrase: Phrase) -> list[_Spelling]:
        tokens = tuple(self.speller.within(phrase))
        if not isinstance(phrase, str):
            return [_Spelling(tokens, False)]
        ends_word = bool(is_letter(phrase.strip()[-1]))
        first = tuple(self.speller.output(phrase.strip()))  # It may lack the leading space.
        spellings = [tokens] if first == tokens else [tokens, (_START, *first)]
        return [_Spelling(spelling, ends_word) for spelling in spellings]

    def _progress(self, unmet: tuple[int, ...], tail: tuple[int, ...], closing: bool) -> _Progress:
        if (known := self._known.get((unmet, tail, closing))) is not None:
            return known
        begun = [  # the set, the spelling, and how many of its tokens end the output
            (i, tokens, count)
            for i in unmet
            for tokens, _ in self.sets[i]
            for count in range(min(len(tail), len(tokens) - 1) + 1)
            if tail[len(tail) - count :] == tokens[:count] and tokens[count] != _START
        ]
        gain = max((self.costs[i] - len(tokens) + count for i, tokens, count in begun), default=0)
        left = min((len(tokens) - count for _, tokens, count in begun if count), default=0)
        self._known[unmet, tail, closing] = progress = _Progress(
            unmet,
            tail[len(tail) - max((count for _, _, count in begun), default=0) :],
            closing,
            sum(self.costs[i] for i in unmet) - gain,
            (len(unmet) - bool(left), left),
            tuple(dict.fromkeys(tokens[count] for _, tokens, count in begun)),
        )
        return progress


class BannedTokens(Rule):
    """The state is the last few tokens."""

    def __init__(self, speller: Speller, phrases: Sequence[Phrase]) -> None:
        self.endings: dict[tuple[int, ...], list[int]] = {}
        for *start, last in map(speller.within, phrases):
            self.endings.setdefault(tuple(start), []).append(last)
        self.longest = max(map(len, self.endings)) + 1
        self.description = f"lacks {listed(phrases, 'and')}"

    def after(self, state: tuple[int, ...], token: int) -> tuple[int, ...]:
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

    start = b" "

    def __init__(self, speller: Speller, phrases: Sequence[str]) -> None:
        self.speller, pieces, encode = speller, speller.pieces, speller.scorer.encode
        texts = {phrase.strip() for phrase in phrases}
        for tokens in [encode(f" {text}") for text in texts]:  # as the model folds it
            if tokens and all(pieces[token] for token in tokens):
                texts.add(b"".join(pieces[t] for t in tokens).decode(errors="replace").strip())
        self.texts = [text.encode() for text in texts if text]
        self.starts = {text[:count] for text in self.texts for count in range(len(text))}
        self.longest = max(map(len, self.texts))
        self.search = regex.compile("|".join(map(_whole, filter(None, texts))), regex.V1).search
        anywhere = regex.compile(b"|".join(map(regex.escape, self.texts))).search
        self.holders = [token for token, piece in enumerate(pieces) if anywhere(piece)]
        self.description = f"lacks {listed(phrases, 'and')}"
        self._banned: dict[bytes, list[int]] = {}

    def after(self, state: bytes, token: int) -> bytes:
        text = state + self.speller.pieces[token]
        cuts = range(max(len(text) - self.longest, 1), len(text) + 1)
        cut = next(cut for cut in cuts if text[cut:] in self.starts)
        in_word = is_letter(text[:cut].decode(errors="replace")[-1])
        return (b"a" if in_word else b" ") + text[cut:]

    def restrict(self, state: bytes, table: Table, row: int) -> None:
        if state not in self._banned:
            suspects = set(self.holders)
            for text in self.texts:
                for count in range(1, min(len(text), len(state))):
                    if state.endswith(text[:count]):
                        suspects.update(self.speller.starting_with(text[count:]))
            self._banned[state] = [
                token
                for token in suspects
                if self.search((state + self.speller.pieces[token]).decode(errors="replace"), 1)
            ]
        table.ban(row, self._banned[state])


def _whole(text: str) -> str:
    """A pattern for `text` where it is no part of a longer word."""
    before = f"(?<!{LETTER})" if is_letter(text[0]) else ""
    after = f"(?!{LETTER})" if is_letter(text[-1]) else ""
    return before + regex.escape(text) + after
