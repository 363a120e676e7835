"""`one_of`: the output holds a phrase from each of some sets.

The state tracks two things. The output's *characters* say which sets are met, so that any split
into tokens counts. Its *tokens* say how much of the tokenizer's own split of a phrase is written,
so that beam search can offer the next token of it. With the sets {"New York"} and {"cat", "dog"}:

    output              open    unmet   tokens_left   next_tokens   first_tokens
    "I saw"             0, 1    0, 1    3                           " New" " cat" " dog"
    "I saw New"         0, 1    0, 1    2             " York"       " New" " cat" " dog"
    "I saw New York"    0, 1    1       1                           " cat" " dog"
    "I saw New York,"   1       1       1                           " cat" " dog"

In the third row set 0 is met if the output stops, but stays open, since "Yorkshire" would undo it.
`open` and `unmet` are bit masks, and phrases are looked up by prefix, so that the cost of a step
barely grows with the number of phrases.
"""

import codecs
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.search.constraint_progress import ConstraintProgress
from beamstar.search.scorer import Input
from beamstar.search.table import Table
from beamstar.search.tokenizer import Phrase, is_letter
from beamstar.steering.fewest_tokens import fewest_tokens
from beamstar.steering.rules.base import Rule
from beamstar.steering.speller import (
    Phrases,
    Speller,
    listed,
    note_left_out,
    phrase_list,
    unspellable,
)

_SETS_DESCRIBED = 5
_FEW_SETS = 3  # With so few, an impossible search fails quickly without a bound on its length.
_CACHED = 4096  # states and transitions that are remembered


def build(sets: Iterable[Phrases], speller: Speller) -> list[Rule]:
    sets = phrase_list(sets)
    if any(isinstance(each, str) for each in sets):
        raise BeamstarError('one_of is a list of sets of phrases, such as [["cat", "dog"]]')
    return [RequiredPhrases([phrase_list(each) for each in sets], speller)] if sets else []


class _TextTail(NamedTuple):
    """The end of the output's text, as far as a phrase could still need it."""

    text: str = " "  # One character that tells whether a word was under way, then a phrase's start.
    undecoded: bytes = b""  # the start of a character
    ending: int = 0  # the sets that have a phrase with which the text ends


class _RequiredState(NamedTuple):
    open: int  # the sets that are unmet, or that the next token could make unmet again
    tokens: tuple[int, ...]  # the longest end of the output with which a spelling starts
    tail: _TextTail
    progress: ConstraintProgress


class RequiredPhrases(Rule):
    """Each set of alternatives must have a member in the output. Members may overlap."""

    takes_endings = False
    """Whether a phrase's last word may go on, as "Bericht" does in "Berichte"."""

    def __init__(self, sets: Sequence[Sequence[Phrase]], speller: Speller) -> None:
        self.speller, self.count = speller, len(sets)
        self._sets_of_text: dict[str, int] = defaultdict(int)
        self._sets_of_ids: dict[tuple[int, ...], int] = defaultdict(int)
        self._texts: list[tuple[int, str]] = []
        inner = [list(self._add(index, each)) for index, each in enumerate(sets)]
        self.description = " and ".join(
            [f"holds {listed(each, 'or') or 'one of none'}" for each in sets[:_SETS_DESCRIBED]]
            + [f"{len(sets) - _SETS_DESCRIBED:,} more"] * (len(sets) > _SETS_DESCRIBED)
        )
        self._lengths = np.array([min(map(len, each), default=1) for each in inner])
        firsts = [(index, tokens[0]) for index, each in enumerate(inner) for tokens in each]
        self._set_of_first, self._firsts = np.array(firsts, np.int64).reshape(-1, 2).T
        self._spellings_after: dict[tuple[int, ...], list[tuple[int, tuple[int, ...]]]] = {}
        for index, each in enumerate(inner):
            for tokens in each:
                self._index_spelling(index, tokens)
        # A made-up negative token id for each context, put before an output's first token. A phrase
        # may be spelled differently there, say without a space, and this anchors that spelling.
        self._start_markers: dict[str, int] = {}
        self._lock = threading.Lock()
        self._text_starts = {t[:count] for t in self._sets_of_text for count in range(len(t) + 1)}
        self._has_subwords = not (self._sets_of_text and speller.tokenizer.has_whole_words)
        self._state = lru_cache(_CACHED)(self._make_state)
        self._read = lru_cache(_CACHED)(self._read_token)
        self._missing = lru_cache(_CACHED)(self._find_missing)
        self._fewest_tokens = 0
        if len(sets) > _FEW_SETS:
            self._fewest_tokens = fewest_tokens(
                self._sets_of_text, self._sets_of_ids, speller.tokenizer
            )

    def _add(self, index: int, phrases: Sequence[Phrase]) -> Iterator[tuple[int, ...]]:
        """Index the phrases of one set, and yield their spellings."""
        spellings = [self.speller.within(phrase) for phrase in phrases]
        if left_out := [p for p, tokens in zip(phrases, spellings, strict=True) if tokens is None]:
            if len(left_out) == len(phrases):
                raise unspellable(left_out)
            note_left_out(left_out, "alternatives")
        for phrase, tokens in zip(phrases, spellings, strict=True):
            if tokens is None:
                continue
            yield tuple(tokens)
            if isinstance(phrase, str) and self.speller.is_text(phrase):
                self._texts.append((index, phrase.strip()))
                for text in self.speller.readings(phrase):
                    self._sets_of_text[text] |= 1 << index
            else:
                self._sets_of_ids[tuple(tokens)] |= 1 << index

    def _index_spelling(self, index: int, tokens: tuple[int, ...]) -> None:
        for count in range(1, len(tokens)):
            self._spellings_after.setdefault(tokens[:count], []).append((index, tokens))

    def _start_marker(self, after: str) -> int:
        with self._lock:
            if after not in self._start_markers:
                self._start_markers[after] = marker = -1 - len(self._start_markers)
                texts = [text for _, text in self._texts]
                spellings = self.speller.outputs(texts, after)
                for (index, text), tokens in zip(self._texts, spellings, strict=True):
                    if tokens and tokens != self.speller.within(text):
                        self._index_spelling(index, (marker, *tokens))
            return self._start_markers[after]

    def start(self, input: Input) -> _RequiredState:
        marker = self._start_marker(self.speller.context(input) if self._texts else "")
        state = self._state((1 << self.count) - 1, (marker,), _TextTail())
        return state._replace(progress=state.progress._replace(fewest_tokens=self._fewest_tokens))

    def advance(self, state: _RequiredState, token: int) -> _RequiredState:
        if not state.open:
            return state
        tokens, tail, met = (*state.tokens, token), state.tail, 0
        if self._sets_of_text:
            met, tail = self._read(tail, token)
        if self._sets_of_ids:
            for first in range(len(tokens)):
                met |= self._sets_of_ids.get(tokens[first:], 0)
        while tokens and tokens not in self._spellings_after:
            tokens = tokens[1:]
        return self._state(state.open & ~met, tokens, tail)

    def restrict(self, state: _RequiredState, table: Table, row: int) -> None:
        if not state.progress.complete:
            table.mask_end(row, self.speller.end_ids)
        if state.open & state.tail.ending and self._has_subwords:
            table.hints[row].word_boundary_tokens = self.speller.word_boundary_tokens

    def complete(self, state: _RequiredState) -> bool:
        return state.progress.complete

    def progress(self, state: _RequiredState) -> ConstraintProgress:
        return state.progress

    def _is_letter(self, character: str) -> bool:
        if not self.speller.tokenizer.has_spaces:
            return False
        return is_letter(character) if self._has_subwords else not character.isspace()

    def _splits_word(self, text: str, place: int) -> bool:
        return self._is_letter(text[place - 1]) and self._is_letter(text[place])

    def _read_token(self, tail: _TextTail, token: int) -> tuple[int, _TextTail]:
        """The sets that a token's text meets whatever follows, and the tail after it."""
        data = tail.undecoded + self.speller.tokenizer.pieces[token]
        added, used = codecs.utf_8_decode(data, "replace", False)
        text, met, ending = tail.text + added, 0, 0
        for start in range(1, len(text)):
            if text[start] not in self._text_starts or self._splits_word(text, start):
                continue
            for stop in range(start + 1, len(text) + 1):
                if text[start:stop] not in self._text_starts:
                    break
                sets = self._sets_of_text.get(text[start:stop], 0)
                if self.takes_endings:
                    met |= sets
                elif stop == len(text) and self._is_letter(text[-1]):
                    ending |= sets
                elif sets and (stop == len(text) or not self._splits_word(text, stop)):
                    met |= sets
        cut = next(cut for cut in range(1, len(text) + 1) if text[cut:] in self._text_starts)
        kept = ("a" if self._is_letter(text[cut - 1]) else " ") + text[cut:]
        return met, _TextTail(kept, data[used:], ending)

    def _find_missing(self, unmet: int) -> tuple[int, NDArray[np.int64]]:
        """The tokens that some sets need in all, and those with which their phrases start."""
        packed = np.frombuffer(unmet.to_bytes(self.count // 8 + 1, "little"), np.uint8)
        is_unmet = np.unpackbits(packed, count=self.count, bitorder="little").view(np.bool_)
        return int(self._lengths @ is_unmet), self._firsts[is_unmet[self._set_of_first]]

    def _make_state(self, open: int, tokens: tuple[int, ...], tail: _TextTail) -> _RequiredState:
        unmet = open & ~tail.ending
        begun = [  # a set, and what is left of one of its spellings
            (index, spelling[len(tokens) - first :])
            for first in range(len(tokens))
            for index, spelling in self._spellings_after.get(tokens[first:], ())
            if unmet >> index & 1
        ]
        length, firsts = self._missing(unmet)
        gain = max((int(self._lengths[index]) - len(rest) for index, rest in begun), default=0)
        progress = ConstraintProgress(
            complete=not unmet,
            tokens_left=length - max(gain, 0),
            phrases_left=unmet.bit_count() - bool(begun),
            phrase_tokens_left=min((len(rest) for _, rest in begun), default=0),
            next_tokens=tuple(dict.fromkeys(rest[0] for _, rest in begun)),
            first_tokens=firsts,
        )
        return _RequiredState(open, tokens, tail, progress)
