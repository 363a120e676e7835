"""Phrases that an output must hold.

Whether a text is met is read from the output's characters, so any spelling counts. A beam is led
toward the tokenizer's own spelling.
"""

import codecs
from collections.abc import Sequence
from typing import NamedTuple

import regex

from beamstar.search.table import Table
from beamstar.search.tokenizer import LETTER, Phrase
from beamstar.steering.rules.base import Rule, listed
from beamstar.steering.speller import Speller

_START = -1  # Stands before the first token, so that a spelling can be tied to that place.


class _Place(NamedTuple):
    """All that the future depends on."""

    open: tuple[int, ...]  # the sets that are not met for good
    tokens: tuple[int, ...]  # the longest end of the output with which one of them starts
    text: str  # the same in characters, after one that tells whether a word was under way
    undecoded: bytes  # the start of a character


class _Progress(NamedTuple):
    place: _Place
    unmet: tuple[int, ...]  # `open`, less those that are met unless the last word goes on
    owed: int
    missing: tuple[int, int]
    wanted: tuple[int, ...]


class _Set:
    """Some alternatives."""

    def __init__(self, speller: Speller, phrases: Sequence[Phrase], letter: str) -> None:
        self.ids = [tuple(speller.within(p)) for p in phrases if not isinstance(p, str)]
        self.spellings, self.texts = list(self.ids), set[str]()
        for phrase in (phrase.strip() for phrase in phrases if isinstance(phrase, str)):
            tokens, first = tuple(speller.within(phrase)), tuple(speller.output(phrase))
            # At the start, it may lack the leading space.
            self.spellings += [tokens] if first == tokens else [tokens, (_START, *first)]
            self.texts |= speller.readings(phrase)
        self.cost = min((len(s) for s in self.spellings if s[0] != _START), default=1)
        is_letter, closed, closing = regex.compile(letter, regex.V1).match, [], []
        for text in sorted(self.texts):
            start = (f"(?<!{letter})" if is_letter(text[0]) else "") + regex.escape(text)
            closed.append(start + (f"(?=[^{letter}])" if is_letter(text[-1]) else ""))
            closing.append(start + r"\Z")
        self.is_in, self.ends = (
            regex.compile("|".join(each) or "(?!)", regex.V1).search for each in (closed, closing)
        )


class Required(Rule):
    """Each set of alternatives must have a member in the output. Members may overlap."""

    def __init__(self, speller: Speller, sets: Sequence[Sequence[Phrase]]) -> None:
        has_text = any(isinstance(phrase, str) for each in sets for phrase in each)
        letter = r"\S" if has_text and speller.tokenizer.has_whole_words else LETTER
        self.speller, self.sets = speller, [_Set(speller, each, letter) for each in sets]
        self.description = " and ".join(
            f"holds {listed(each, 'or') or 'one of none'}" for each in sets
        )
        self._is_letter = regex.compile(letter, regex.V1).match
        texts = {text for each in self.sets for text in each.texts}
        self._starts = {text[:count] for text in texts for count in range(len(text) + 1)}
        self._longest = max(map(len, texts), default=0)
        self._relevant = {token for each in self.sets for s in each.spellings for token in s}
        self._known: dict[_Place, _Progress] = {}
        self.start = self._progress(_Place(tuple(range(len(sets))), (_START,), " ", b""))

    def after(self, state: _Progress, token: int) -> _Progress:
        still, tokens, text, undecoded = state.place
        if not still:
            return state
        tokens = (*tokens, token) if token in self._relevant else ()
        if tokens:
            still = tuple(
                i for i in still if all(tokens[-len(ids) :] != ids for ids in self.sets[i].ids)
            )
        if self._longest:
            data = undecoded + self.speller.tokenizer.pieces[token]
            added, used = codecs.utf_8_decode(data, "replace", False)
            text, undecoded = text + added, data[used:]
            still = tuple(i for i in still if not self.sets[i].is_in(text, 1))
            cut = max(len(text) - self._longest, 1)
            while text[cut:] not in self._starts:
                cut += 1
            text = ("a" if self._is_letter(text[cut - 1]) else " ") + text[cut:]
        return self._progress(_Place(still, tokens, text, undecoded))

    def restrict(self, state: _Progress, table: Table, row: int) -> None:
        if state.unmet:
            table.withhold(row, self.speller.end_ids)
        if state.unmet != state.place.open and not self.speller.tokenizer.has_whole_words:
            table.closers[row] = self.speller.word_closers

    def complete(self, state: _Progress) -> bool:
        return not state.unmet

    def owed(self, state: _Progress) -> int:
        return state.owed

    def missing(self, state: _Progress) -> tuple[int, int]:
        return state.missing

    def wanted(self, state: _Progress) -> Sequence[int]:
        return state.wanted

    def _progress(self, place: _Place) -> _Progress:
        if (known := self._known.get(place)) is not None:
            return known
        tail = place.tokens
        unmet = tuple(i for i in place.open if not self.sets[i].ends(place.text, 1))
        begun = [  # the set, the spelling, and how many of its tokens end the output
            (i, tokens, count)
            for i in place.open
            for tokens in self.sets[i].spellings
            for count in range(min(len(tail), len(tokens) - 1) + 1)
            if tail[len(tail) - count :] == tokens[:count] and tokens[count] != _START
        ]
        kept = max((count for _, _, count in begun), default=0)
        begun = [entry for entry in begun if entry[0] in unmet]
        gain = max((self.sets[i].cost - len(s) + count for i, s, count in begun), default=0)
        left = min((len(tokens) - count for _, tokens, count in begun if count), default=0)
        self._known[place] = progress = _Progress(
            place._replace(tokens=tail[len(tail) - kept :]),
            unmet,
            sum(self.sets[i].cost for i in unmet) - gain,
            (len(unmet) - bool(left), left),
            tuple(dict.fromkeys(tokens[count] for _, tokens, count in begun)),
        )
        return progress
