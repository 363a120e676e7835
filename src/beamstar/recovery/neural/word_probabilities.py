"""From a row of subword scores to the probability of each word of the bag, however it is written.

A row gives only the next subword. The rest is estimated from what the model says of each word in a
neutral context, which is read once:

    P(frisco | "at Del")  ~  P(" Fr" | "at Del") P("isco" | "... Fr")  +  the other forms
                             + P("," | "at Del") P(" Frisco" | "... Del,")  +  the other separators
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from beamstar.recovery.graph.automaton import NONE, Float64s, Integers
from beamstar.recovery.neural.forms import (
    CLOSING_MARKS,
    INITIAL,
    OPENING,
    OPENING_QUOTE,
    SEPARATORS,
    SPACE,
    Orthography,
)
from beamstar.recovery.neural.rows import NEVER, RowCache, SubwordIds
from beamstar.recovery.sampling.context_model import ScoreRows

LEAST_PROB = float(np.exp(NEVER))
_AT_ONCE = 128

# These save rows and change little. They were set by hand, not tuned.
_RARE_FORM = 6.0  # A form so many nats below its word's best gets no row of its own.
_LIKELY_SEPARATOR = 0.02  # After a word, a separator this likely gets a row of its own.
_JOINED_SUBWORD = -1.5  # The guess for each subword that a form gains by losing its space.


class Places(NamedTuple):
    """Some places in sentences, where a word or the end is to come."""

    rows: ScoreRows  # [places, tokens] the model's
    last: Integers  # the word before, or NONE at the start
    unclosed: Integers  # the mark that is still to close, as an index of `CLOSING_MARKS`


class WordProbabilities:
    """The estimates for one bag. What a place gets does not depend on the others in its batch."""

    def __init__(self, spelling: Orthography, cache: RowCache, neutral: SubwordIds) -> None:
        self._spelling, self._cache, forms = spelling, cache, spelling.forms
        self._word = np.array([form.word for form in forms])
        self._first_form = np.searchsorted(self._word, np.arange(len(spelling.words)))
        spans = [slice(*span) for span in pairwise([*self._first_form.tolist(), len(forms)])]
        counts = np.bincount(self._word)[:, None]
        self._has_form = np.arange(counts.max()) < counts
        self.forms_of = self._first_form[:, None] + np.arange(counts.max()) * self._has_form
        """[words, most forms] Each word's forms. Its first one fills the rest of its row."""
        self._first_subword = np.array(
            [self._first_columns([(f.spaced, f.joined)[joins] for f in forms]) for joins in (0, 1)]
        )
        self._marks = self._first_columns(spelling.marks)
        self._set_rules()

        later, _ = cache.read([neutral] * len(forms), [form.spaced for form in forms], onward=False)
        extra = np.array([max(0, len(form.joined) - len(form.spaced)) for form in forms])
        is_split = np.array([len(form.joined) > 1 for form in forms])
        self._later = np.exp([later, is_split * later + _JOINED_SUBWORD * extra]).astype(np.float32)
        alone = cache.rows([neutral])[0][self._first_subword[0]] + later
        alone -= np.maximum.reduceat(alone, self._first_form)[self._word]
        usual = [span.start + int(alone[span].argmax()) for span in spans]
        read = np.flatnonzero(alone >= -_RARE_FORM).tolist()
        _, rows = cache.read([neutral] * len(read), [forms[form].spaced for form in read])
        row_of = dict(zip(read, rows, strict=True))
        self._read_separators(neutral, usual, np.array([row_of[form] for form in usual]))

        by_form = [row_of.get(number, row_of[usual[f.word]]) for number, f in enumerate(forms)]
        self.form_bigrams = np.concatenate(
            [
                self.of_words(_after_words(np.array(by_form[part]), self._word[part]))
                for part in (slice(at, at + _AT_ONCE) for at in range(0, len(forms), _AT_ONCE))
            ]
        )
        """[forms, words + 1] The probability of each word, and of the end, after a form alone."""
        shares = self.shares(np.exp(alone)[self.forms_of], np.arange(len(spans)))
        self.bigrams = np.einsum("bf,bfw->bw", shares, self.form_bigrams[self.forms_of])
        """[words, words + 1] The same after a word alone."""
        self.affinity = (self.form_bigrams / self.bigrams.mean(axis=0)).mean(axis=1)
        """[forms] How well the bag's words follow each."""

    def _set_rules(self) -> None:
        """Tabulate which separators, forms and end marks may stand where."""
        spelling = self._spelling
        self._may_follow = spelling.may_follow[:, self._word]
        self._may_follow[[OPENING, OPENING_QUOTE]] &= [form.may_open for form in spelling.forms]
        at_start = np.arange(len(SEPARATORS)) == OPENING_QUOTE
        self._may_precede = np.vstack([spelling.may_precede.T, at_start])  # The last row is NONE's.
        self._fits = np.array(
            [
                [s.closes in ("", mark) and not (s.opens and mark) for s in SEPARATORS]
                for mark in CLOSING_MARKS
            ]
        )
        tokens = sorted(set[int]().union(*spelling.endings.values()))
        self._end_columns = np.array([self._cache.column[token] for token in tokens], np.int64)
        self._may_end = np.array(
            [np.isin(tokens, list(spelling.endings[mark])) for mark in CLOSING_MARKS]
        )

    def _read_separators(self, neutral: SubwordIds, usual: list[int], rows: ScoreRows) -> None:
        """Read a row after each separator, and again after each word that it often follows."""
        spelling = self._spelling
        usable = [
            s
            for s in range(OPENING_QUOTE, len(SEPARATORS))
            if spelling.may_follow[s].any()
            and (s == OPENING_QUOTE or spelling.may_precede[s].any())
        ]
        cases = [(s, NONE, () if s == OPENING_QUOTE else neutral) for s in usable]
        likely = self._of_separators(_after_words(rows, np.arange(len(usual)))) > _LIKELY_SEPARATOR
        for word, (form, is_likely) in enumerate(zip(usual, likely, strict=True)):
            before = neutral + spelling.forms[form].spaced
            cases += [
                (s, word, before) for s in usable if is_likely[s] and len(spelling.marks[s]) == 1
            ]
            if spelling.may_precede[INITIAL, word]:  # "U." says far more than "u" does.
                capital = max(
                    (spelling.forms[f] for f in self.forms_of[word]), key=lambda f: f.may_open
                )
                cases.append((INITIAL, word, neutral + capital.spaced))
        later, after = self._cache.read(
            [c[2] for c in cases], [spelling.marks[c[0]] for c in cases]
        )
        self._after = np.zeros((len(cases) + 1, len(spelling.forms)), np.float32)
        self._after_row = np.full((len(usual), len(SEPARATORS)), len(cases))
        for number, (separator, word, _) in enumerate(cases):
            self._after[number] = np.exp(later[number]) * self._of_forms(
                after[number][None], separator
            )
            self._after_row[slice(None) if word == NONE else word, separator] = number
        self._words_after = np.add.reduceat(self._after, self._first_form, axis=1)

    def of_words(self, places: Places) -> ScoreRows:
        """[places, words + 1] The probability of each word, and of the sentence's end.

        Either all the places are at the start of a sentence, or none is.
        """
        direct = self._of_forms(places.rows, OPENING if places.last[0] == NONE else SPACE)
        probs = np.add.reduceat(direct, self._first_form, axis=1)
        after = self._words_after[self._after_row[places.last]]
        probs += np.einsum("bs,bsw->bw", self._of_separators(places), after)
        return np.maximum(np.column_stack([probs, self.of_end(places)]), LEAST_PROB)

    def of_writings(self, places: Places, words: Integers) -> Float64s:
        """[places, separators, most forms] The probability of each way to write a place's word."""
        forms, place = self.forms_of[words], np.arange(len(words))
        after = self._after[self._after_row[places.last][:, :, None], forms[:, None]]
        probs = self._of_separators(places).astype(np.float64)[:, :, None] * after
        direct = np.where(places.last == NONE, OPENING, SPACE)
        spelled = (direct == OPENING).astype(np.int64)[:, None], forms
        first = places.rows[place[:, None], self._first_subword[spelled]]
        weights = self._later[spelled] * self._may_follow[direct[:, None], forms]
        probs[place, direct] = np.exp(first.astype(np.float64)) * weights
        return probs * self._has_form[words][:, None]

    def shares(self, probs: Float64s, words: Integers) -> ScoreRows:
        """[places, most forms] Each form's share of its word, given their `probs`."""
        probs = (probs + LEAST_PROB) * self._has_form[words]
        return (probs / probs.sum(axis=1, keepdims=True)).astype(np.float32)

    def of_end(self, places: Places) -> ScoreRows:
        """[places] The probability of any mark that ends the sentence."""
        marks = self._may_end[places.unclosed]
        probs = (np.exp(places.rows.take(self._end_columns, axis=1)) * marks).sum(axis=1)
        probs[self._spelling.is_marked[places.last] | ~marks.any(axis=1)] = 1
        probs[places.last == NONE] = LEAST_PROB
        return probs

    def end_mark(self, row: ScoreRows, last: int, unclosed: int) -> str:
        """The likeliest way to end the sentence."""
        closer = CLOSING_MARKS[unclosed]
        marks = self._spelling.endings[closer]
        if self._spelling.is_marked[last] or not marks:
            return closer
        mark = marks[max(marks, key=lambda token: row[self._cache.column[token]])]
        return mark if closer in mark else mark + closer

    def _of_forms(self, rows: ScoreRows, separator: int) -> ScoreRows:
        """[rows, forms] Each form's probability, given rows after `separator`."""
        joins = int(SEPARATORS[separator].joins)
        weights = self._later[joins] * self._may_follow[separator]
        return np.exp(rows.take(self._first_subword[joins], axis=1)) * weights

    def _of_separators(self, places: Places) -> ScoreRows:
        """[places, separators] The probability of each one's first subword."""
        is_open = self._may_precede[places.last] & self._fits[places.unclosed]
        return np.exp(places.rows.take(self._marks, axis=1)) * is_open

    def _first_columns(self, spellings: Sequence[SubwordIds]) -> Integers:
        return np.array([self._cache.column[tokens[0]] if tokens else 0 for tokens in spellings])


def _after_words(rows: ScoreRows, words: Integers) -> Places:
    return Places(rows, words, np.zeros_like(words))
