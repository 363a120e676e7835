"""A model of whole words as a Scorer over another model's subwords, for fusion.

A word's score is known only when the word ends. Until then it gets a look-ahead score: the best of
any word that starts so, or once none does, that of an unknown word, which falls with its length.
The token that ends the word adds the difference. With "cat" at -6, "cats" at -8 and unknown words
at -15, and if each word scores its best:

    token       " ca"   "ts"   " zz"   "-"   "cat"
    its score    -6      -2     -15    -15    -6
    in all       -6      -8     -23    -38   -44

`word_ends.py` says where words end. A hyphen between two words that the model does not know as one
is scored at once as an unknown word. If it were free, it would delay the next word's cost by a
step, and so push the same text with a space out of the beam. No token scores above
`max_log_prob`, so proofs hold.
"""

import codecs
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from beamstar._support.byte_trie import OUTSIDE, ROOT, PackedStrings, child, walk
from beamstar._support.jit import as_int, lean_kernel
from beamstar.search.scorer import Input, Scorer, State
from beamstar.search.tokenizer import Tokenizer, is_letter
from beamstar.steering.word_ends import is_mark, is_unspaced, units_of
from beamstar.steering.word_model import JOINERS, WordModel, WordStarts, folded

USUAL_WORD_LENGTH = 6
"""A longer unknown word costs more in proportion, so that joining two saves nothing. Length is
in bytes, since a letter of some scripts takes a model several tokens."""

_LONGEST_RUN = 64  # Bytes. Text with no space is scored at its next mark from here on.


class _Subwords(NamedTuple):
    """A vocabulary's pieces in lower case, without the space before them."""

    pieces: PackedStrings
    letters: NDArray[np.int32]  # [tokens] The bytes of its first unit, unless that is a mark.
    after_space: NDArray[np.int64]  # The tokens that start with white space.
    joined: NDArray[np.int64]  # The others that have text.
    is_mark: NDArray[np.bool_]  # [tokens] Whether it starts with a mark.
    is_unspaced: NDArray[np.bool_]  # [tokens] Or with a character such as a Chinese one.
    is_hyphen: NDArray[np.bool_]  # [tokens] Whether it starts with one, or an underscore.


_read: WeakKeyDictionary[Tokenizer, _Subwords] = WeakKeyDictionary()


def _subwords_of(tokenizer: Tokenizer) -> _Subwords:
    if tokenizer not in _read:
        pieces = tokenizer.pieces
        texts = [folded(piece.decode(errors="ignore")).lstrip() for piece in pieces]
        firsts = [units_of(text)[0] if text and not is_mark(text[0]) else "" for text in texts]
        has_space = np.array([piece[:1].isspace() for piece in pieces])
        _read[tokenizer] = _Subwords(
            PackedStrings.of([text.encode() for text in texts]),
            np.array([len(first.encode()) for first in firsts], np.int32),
            np.flatnonzero(has_space),
            np.flatnonzero(~has_space & [bool(piece) for piece in pieces]),
            np.array([bool(text) and is_mark(text[0]) for text in texts]),
            np.array([bool(first) and is_unspaced(first[0]) for first in firsts]),
            np.array([text.startswith(tuple("-‐‑_")) for text in texts]),
        )
    return _read[tokenizer]


class WordScorer(Scorer):
    """`words` scores the text that the tokens of `subwords` spell.

    If a word scores above its look-ahead in `starts`, the difference is added to the next words.
    """

    def __init__(
        self,
        words: Scorer | WordModel,
        subwords: Scorer,
        unknown: float,
        word_bonus: float,
        starts: WordStarts | None = None,
        max_log_prob: float = 0.0,
    ) -> None:
        if not isinstance(words, WordModel):
            words = getattr(words, "word_model", None) or WordModel(words)
        self.model: WordModel = words
        self.unknown, self.word_bonus = min(float(unknown), 0.0), float(word_bonus)
        self.end_ids, self.max_log_prob = subwords.end_ids, max_log_prob
        tokenizer = subwords.text_tokenizer
        self._pieces, self._subwords = tokenizer.pieces, _subwords_of(tokenizer)
        self._word_starts = starts or self.model.word_starts
        self._first_scores = np.zeros(len(self._pieces), np.float32)
        # Where every token is a word, there is no look-ahead: the next token gets the word's score.
        tokens = self._subwords.after_space[: 0 if tokenizer.has_whole_words else None]
        scores = self._look_ahead("", tokens)
        self._first_scores[tokens] = np.where(self._subwords.is_mark[tokens], 0, scores)

    def start(self, inputs: Sequence[Input]) -> list[State]:
        texts = [input if isinstance(input, str) else "" for input in inputs]
        return [_WordState(self, state, b"", 0.0) for state in self.model.start(texts)]

    def log_probs(self, states: Sequence["_WordState"]) -> NDArray[np.floating]:
        rows, joined = np.empty((len(states), len(self._pieces)), np.float32), self._subwords.joined
        for row, state in zip(rows, states, strict=True):
            score, after = state.ended
            np.add(self._first_scores, np.float32(score - state.applied), out=row)
            row[joined] = self._joined_scores(state, joined) - state.applied
            end = self.model.end(after)
            end = self.unknown if end == -math.inf else min(end, 0)
            row[list(self.end_ids)] = score + end - state.applied
        return np.minimum(rows, self.max_log_prob, out=rows)

    def advance(self, states: Sequence["_WordState"], tokens: Sequence[int]) -> list[State]:
        return [self._after(state, int(token)) for state, token in zip(states, tokens, strict=True)]

    @cached_property
    def starts_word(self) -> NDArray[np.bool_]:
        """For each token, whether it ends the text since the last space."""
        starts = np.ones(len(self._pieces), np.bool_)
        starts[self._subwords.joined] = False
        return starts

    @property
    def is_mark(self) -> NDArray[np.bool_]:
        """For each token, whether it starts with a mark."""
        return self._subwords.is_mark

    def _after(self, state: "_WordState", token: int) -> "_WordState":
        piece, (score, after) = self._pieces[token], state.ended
        if piece[:1].isspace() or not piece:
            change = score - state.applied + float(self._first_scores[token])
        else:
            change = float(self._joined_scores(state, np.array([token]))[0]) - state.applied
        applied = state.applied + min(change, self.max_log_prob)
        if applied == -math.inf:  # No search gets here, but a reference that is being scored may.
            return _WordState(self, after, b"", 0.0)
        is_long = len(state.text) > _LONGEST_RUN and self._subwords.is_mark[token]
        if piece[:1].isspace() or not piece or is_long:
            return _WordState(self, after, piece.lstrip(), applied - score)
        return self._shortened(_WordState(self, state.before, state.text + piece, applied))

    def _shortened(self, state: "_WordState") -> "_WordState":
        """In a script without spaces, move past the words that no later token can lengthen."""
        if state.text.isascii():
            return state
        text, start, done = state.characters, 0, ""
        for spelling, _ in self.model.words_in(text):
            start = text.index(spelling, start)
            if is_unspaced(spelling[0]):
                done = text[:start]
            if walk(self._word_starts.trie, _spelled(text[start:])) != OUTSIDE:
                break
            start += len(spelling)
        if not done or not state.text.startswith(done.encode()):
            return state
        score, after = self.score_text(state.before, done)
        return _WordState(self, after, state.text[len(done.encode()) :], state.applied - score)

    def _joined_scores(self, state: "_WordState", tokens: NDArray[np.int64]) -> NDArray[np.float64]:
        """The total score of the text since the last space, after each joined token."""
        text = state.characters
        scores = self._look_ahead(text, tokens)
        last = units_of(text)[-1] if text and is_letter(text[-1]) else ""
        if head := text.removesuffix(last):  # It is one word such as "well-known", or several.
            is_known = walk(self._word_starts.trie, _spelled(text)) != OUTSIDE
            several = state.head(head) + self._look_ahead(last, tokens)
            if head[-1] in JOINERS and head[-2:-1].isalpha():
                several += self.unknown
            scores = np.maximum(scores, several) if is_known else several
        ended = np.full(len(tokens), state.ended[0])
        if text[-1:].isalpha():
            ended[self._subwords.is_hyphen[tokens]] += self.unknown
        ends_word = self._subwords.is_mark[tokens]
        if last:
            ends_word |= self._subwords.is_unspaced[tokens]
        return np.where(ends_word, np.maximum(scores, ended), scores)

    def _look_ahead(self, start: str, tokens: NDArray[np.int64]) -> NDArray[np.float64]:
        """The most that a word can score which begins with `start` and then each token."""
        scores, starts = np.empty(len(tokens)), self._word_starts
        node = walk(starts.trie, _spelled(start)) if start else ROOT
        length = len(start.encode())
        _best_scores(starts, node, length, self.unknown, self._subwords, tokens, scores)
        return np.minimum(scores + self.word_bonus, self.max_log_prob)

    def score_text(self, state: State, text: str) -> tuple[float, State]:
        """The score of some whole words, and the state after them."""
        total = 0.0
        for run in re.findall(r"\S+", text):
            for spelling, word in self.model.words_in(run):
                score, state = self.model.score(state, word)
                if score == -math.inf:
                    score = self.unknown * max(1, len(spelling.encode()) / USUAL_WORD_LENGTH)
                bonus = self.word_bonus * (not is_mark(spelling[0]))
                total += min(score + bonus, self.max_log_prob)
        return total, state


def _spelled(text: str) -> bytes:
    return folded(text).encode()


@dataclass(frozen=True, eq=False)
class _WordState:
    """The word model's state at the last space, the text since then, and its score so far."""

    owner: WordScorer
    before: State
    text: bytes
    applied: float

    @cached_property
    def ended(self) -> tuple[float, State]:
        """The text's score and the state after it, if its last word ends here."""
        return self.owner.score_text(self.before, self.text.decode(errors="replace"))

    @cached_property
    def characters(self) -> str:
        """The text up to any unfinished character. A stray byte is scored as a symbol."""
        return codecs.getincrementaldecoder("utf-8")("replace").decode(self.text)

    def head(self, text: str) -> float:
        """The score of a first part of the text."""
        is_all = text == self.text.decode(errors="replace")
        return self.ended[0] if is_all else self.owner.score_text(self.before, text)[0]


@lean_kernel
def _best_scores(
    starts: WordStarts,
    first_node: int,
    first_length: int,
    unknown: float,
    subwords: _Subwords,
    tokens: NDArray[np.int64],
    scores: NDArray[np.float64],
) -> None:
    """A piece is read to the end of its first unit, where the word may end, and then scores no more
    than this. One that starts with a mark that no word goes on with gets -inf."""
    text, offsets = subwords.pieces.text, subwords.pieces.offsets
    for index in range(len(tokens)):
        token, node = tokens[index], first_node
        start, letters = offsets[token], subwords.letters[token]
        for place in range(start, start + letters):
            node = child(starts.trie, node, as_int(text[place]))
            if node == OUTSIDE:
                break
        scores[index] = unknown * max(1.0, (first_length + letters) / USUAL_WORD_LENGTH)
        if node != OUTSIDE:
            scores[index] = max(scores[index], starts.best[node])
        opens_with_mark = not letters and start < offsets[token + 1]
        if opens_with_mark and child(starts.trie, node, as_int(text[start])) == OUTSIDE:
            scores[index] = -math.inf
