"""From a row of subword scores to the probability of each word of the bag, however it is written.

A row gives only the next subword. The rest is estimated from what the model says of each word in a
neutral context, which is read once:

    P(frisco | "at Del")  ~  P(" Fr" | "at Del") P("isco" | "... Fr")  +  the other forms
                             + P("," | "at Del") P(" Frisco" | "... Del,")  +  the other separators
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from beamstar.recovery.graph.automaton import NONE, Float64s, Integers
from beamstar.recovery.neural.forms import (
    INITIAL,
    OPENING,
    OPENING_QUOTE,
    SEPARATORS,
    SPACE,
    Orthography,
)
from beamstar.recovery.neural.rows import NEVER, RowCache, SubwordIds
from beamstar.recovery.sampling.context_model import ScoreRows

LEAST_CHANCE = float(np.exp(NEVER))

# These save rows and change little. They were set by hand, not tuned.
_RARE_FORM = 6.0  # A form so many nats below its word's best gets no row of its own.
_LIKELY_SEPARATOR = 0.02  # After a word, a separator this likely gets a row of its own.
_JOINED_SUBWORD = -1.5  # The guess for each subword that a form gains by losing its space.


class WordChances:
    """The estimates for one bag. `last` is always the word before, or NONE at the start."""

    def __init__(self, spelling: Orthography, cache: RowCache, neutral: SubwordIds) -> None:
        self._spelling, self._cache, forms = spelling, cache, spelling.forms
        self._word = np.array([form.word for form in forms])
        self._first_form = np.searchsorted(self._word, np.arange(len(spelling.words)))
        self.forms_of = [
            slice(*span) for span in pairwise([*self._first_form.tolist(), len(forms)])
        ]
        self._spaced = self._first_columns([form.spaced for form in forms])
        self._joined = self._first_columns([form.joined for form in forms])
        self._marks = self._first_columns(spelling.marks)
        self._may_open = np.array([form.may_open for form in forms])
        self._fits = {
            mark: np.array([s.closes in ("", mark) and not (s.opens and mark) for s in SEPARATORS])
            for mark in spelling.endings
        }
        self._endings = {
            mark: [cache.column[token] for token in tokens]
            for mark, tokens in spelling.endings.items()
        }

        later, _ = cache.read([neutral] * len(forms), [form.spaced for form in forms], onward=False)
        extra = np.array([max(0, len(form.joined) - len(form.spaced)) for form in forms])
        is_split = np.array([len(form.joined) > 1 for form in forms])
        self._later_spaced = np.exp(later)
        self._later_joined = np.exp(is_split * later + _JOINED_SUBWORD * extra)
        alone = cache.rows([neutral])[0][self._spaced] + later
        alone -= np.maximum.reduceat(alone, self._first_form)[self._word]
        usual = [span.start + int(alone[span].argmax()) for span in self.forms_of]
        read = np.flatnonzero(alone >= -_RARE_FORM).tolist()
        _, rows = cache.read([neutral] * len(read), [forms[form].spaced for form in read])
        row_of = dict(zip(read, rows, strict=True))
        self._read_separators(neutral, usual, [row_of[form] for form in usual])

        self.form_bigrams = np.array(
            [
                self.of_words(row_of.get(number, row_of[usual[form.word]]), form.word, "")
                for number, form in enumerate(forms)
            ],
            np.float32,
        )
        """[forms, words + 1] The probability of each word, and of the end, after a form alone."""
        self.bigrams = np.array(
            [mix(np.exp(alone[s]), self.form_bigrams[s]) for s in self.forms_of]
        )
        """[words, words + 1] The same after a word alone."""
        self.affinity = (self.form_bigrams / self.bigrams.mean(axis=0)).mean(axis=1)
        """[forms] How well the bag's words follow each."""

    def _read_separators(
        self, neutral: SubwordIds, usual: list[int], rows: list[ScoreRows]
    ) -> None:
        """Read a row after each separator, and again after each word that it often follows."""
        spelling = self._spelling
        usable = [
            s
            for s in range(OPENING_QUOTE, len(SEPARATORS))
            if spelling.may_follow[s].any()
            and (s == OPENING_QUOTE or spelling.may_precede[s].any())
        ]
        cases = [(s, NONE, () if s == OPENING_QUOTE else neutral) for s in usable]
        for word, (form, row) in enumerate(zip(usual, rows, strict=True)):
            is_likely = self._of_separators(row, word, "") > _LIKELY_SEPARATOR
            before = neutral + spelling.forms[form].spaced
            cases += [
                (s, word, before) for s in usable if is_likely[s] and len(spelling.marks[s]) == 1
            ]
            if spelling.may_precede[INITIAL, word]:  # "U." says far more than "u" does.
                capital = max(spelling.forms[self.forms_of[word]], key=lambda form: form.may_open)
                cases.append((INITIAL, word, neutral + capital.spaced))
        later, rows = self._cache.read([c[2] for c in cases], [spelling.marks[c[0]] for c in cases])
        self._after = np.zeros((len(cases) + 1, len(spelling.forms)), np.float32)
        self._after_row = np.full((len(usual), len(SEPARATORS)), len(cases))
        for number, (separator, word, _) in enumerate(cases):
            self._after[number] = np.exp(later[number]) * self._of_forms(rows[number], separator)
            self._after_row[slice(None) if word == NONE else word, separator] = number
        self._words_after = np.add.reduceat(self._after, self._first_form, axis=1)

    def of_words(self, row: ScoreRows, last: int, unclosed: str) -> Float64s:
        """[words + 1] The probability of each word, and of the sentence's end."""
        direct = self._of_forms(row, OPENING if last == NONE else SPACE)
        separators = self._of_separators(row, last, unclosed)
        chances = np.add.reduceat(direct, self._first_form)
        chances += np.einsum("s,sw->w", separators, self._words_after[self._after_row[last]])
        return np.maximum(np.append(chances, self.of_end(row, last, unclosed)), LEAST_CHANCE)

    def of_writings(self, row: ScoreRows, last: int, unclosed: str, word: int) -> Float64s:
        """[separators, forms of `word`] The probability of each way to write `word`."""
        forms, direct = self.forms_of[word], OPENING if last == NONE else SPACE
        separators = self._of_separators(row, last, unclosed).astype(np.float64)
        chances = separators[:, None] * self._after[self._after_row[last], forms]
        chances[direct] = self._of_forms(row, direct, forms)
        return chances

    def of_end(self, row: ScoreRows, last: int, unclosed: str) -> float:
        """The probability of any mark that ends the sentence."""
        if last == NONE:
            return LEAST_CHANCE
        if self._spelling.is_marked[last] or not self._endings[unclosed]:
            return 1.0
        return float(np.exp(row[self._endings[unclosed]]).sum())

    def end_mark(self, row: ScoreRows, last: int, unclosed: str) -> str:
        """The likeliest way to end the sentence."""
        marks = list(self._spelling.endings[unclosed].values())
        has_mark = self._spelling.is_marked[last] or not marks
        mark = "" if has_mark else marks[int(row[self._endings[unclosed]].argmax())]
        return mark if unclosed in mark else mark + unclosed

    def _of_forms(self, row: ScoreRows, separator: int, forms: slice = slice(None)) -> Float64s:
        """Each form's probability, given the row after `separator`."""
        if SEPARATORS[separator].joins:
            chances = np.exp(row[self._joined[forms]]) * self._later_joined[forms]
        else:
            chances = np.exp(row[self._spaced[forms]]) * self._later_spaced[forms]
        if separator in (OPENING, OPENING_QUOTE):
            chances *= self._may_open[forms]
        if separator > OPENING:
            chances *= self._spelling.may_follow[separator, self._word[forms]]
        return chances

    def _of_separators(self, row: ScoreRows, last: int, unclosed: str) -> ScoreRows:
        """The probability of each separator's first subword."""
        if last == NONE:
            is_open = np.arange(len(SEPARATORS)) == OPENING_QUOTE
        else:
            is_open = self._spelling.may_precede[:, last] & self._fits[unclosed]
        return np.exp(row[self._marks]) * is_open

    def _first_columns(self, spellings: Sequence[SubwordIds]) -> Integers:
        return np.array([self._cache.column[tokens[0]] if tokens else 0 for tokens in spellings])


def mix(shares: Float64s, chances: ScoreRows) -> Float64s:
    """The mean of the rows of `chances`, weighted by `shares`."""
    return np.einsum("f,fw->w", shares / shares.sum(), chances)
