"""How a writer may spell the words of a bag, and the marks that may stand between them.

An index keeps `u s spends 1 200 a year`, where the text had `U.S. spends $1,200 a year.` A model
scores the second far higher, and tells good orders from bad ones far better there. So each word
has forms (`us`, `Us`, `US`), and a separator may come before it (`, ` or `-` or ` $`).
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.ngram.abbreviations import IN_NAMES
from beamstar.recovery.bag.contractions import as_clitic, whole_negation
from beamstar.recovery.graph.automaton import Booleans
from beamstar.recovery.neural.rows import SubwordIds
from beamstar.search.tokenizer import AFTER_WORD, START, Tokenizer

_ANY, _NUMBER = r".*\w.*", r"\d.*"
# "No." and "Det." are only offered to the model. Elsewhere their full stop ends a sentence.
_ABBREVIATION = "|".join(["[a-z]", "no", "det", *map(re.escape, IN_NAMES)])
# A word, and also the stem of "haven't". Both start with one subword, so they cannot be two forms.
_WORD_OR_STEM = "haven"
_CLITIC = re.compile(r"%|['’](?:s|t|d|m|re|ve|ll)?|n['’]t", re.IGNORECASE)
_LONGEST_ACRONYM = 5


class Separator(NamedTuple):
    """Marks between two words."""

    text: str
    joins: bool = False  # whether the next word follows with no space
    left: str = _ANY  # a pattern for the word before
    right: str = _ANY
    opens: str = ""  # the mark that must close it
    closes: str = ""


SPACE, OPENING, OPENING_QUOTE, INITIAL = range(4)
SEPARATORS = (
    Separator(""),
    Separator("", joins=True),  # the start of a sentence
    Separator('"', joins=True, opens='"'),
    Separator(".", joins=True, left=r"[a-z]", right=r"[a-z]"),
    Separator(","),
    Separator("-", joins=True),
    Separator(":"),
    Separator(";"),
    Separator(" -"),
    Separator("/", joins=True),
    Separator(" &"),
    Separator(' "', joins=True, opens='"'),
    Separator(', "', joins=True, opens='"'),
    Separator('"', closes='"'),
    Separator(',"', closes='"'),
    Separator(" (", joins=True, opens=")"),
    Separator(")", closes=")"),
    Separator(" $", joins=True, right=_NUMBER),
    Separator("%", left=_NUMBER),
    Separator(".", left=_ABBREVIATION),
    Separator(".", joins=True, right=r"com|org|net|gov|edu"),
    Separator(".", joins=True, left=r"\d+", right=_NUMBER),
    Separator(",", joins=True, left=r"\d{1,3}", right=r"\d{3}"),
    Separator(":", joins=True, left=r"\d\d?", right=r"\d\d(?:[ap]m)?"),
    Separator("'", left=r".+s"),
    Separator("'t", left=_WORD_OR_STEM),
)
END_MARKS = (".", "?", "!")
_ENDINGS = {"": END_MARKS, '"': (*END_MARKS, '."', '?"', '!"', '".'), ")": (").", ".)")}
CLOSING_MARKS = tuple(_ENDINGS)
"""What may be left to close: nothing, a quotation mark or a bracket."""

_VOCABULARY_CASINGS: WeakKeyDictionary[Tokenizer, dict[str, list[str]]] = WeakKeyDictionary()


class Form(NamedTuple):
    """One way to write a word."""

    word: int
    text: str
    spaced: SubwordIds  # after another word
    joined: SubwordIds  # after a separator that takes no space
    may_open: bool  # whether it may start a sentence
    attaches: bool  # whether it takes no space before it


class Orthography:
    """The forms of a bag's words and the separators between them, in one model's subwords.

    What the index kept is not written anew: a bag with capitals keeps its case, and one whose
    words carry their own commas gets no others.
    """

    def __init__(self, words: Sequence[str], tokenizer: Tokenizer, end_ids: Sequence[int]) -> None:
        self.words, self._bag, self._tokenizer = words, set(words), tokenizer
        self._lost_case = all(word == word.lower() for word in words)
        self.forms = [form for word in range(len(words)) for form in self._forms(word)]
        self.is_capital = np.array([form.text[0].isupper() for form in self.forms])
        lost_marks = not any(word.endswith((",", ";", ":")) for word in words)
        # A vocabulary of whole words has marks only as tokens of their own.
        lost_marks = lost_marks and not tokenizer.has_whole_words
        self.marks = [self._spell_mark(separator.text) for separator in SEPARATORS]
        self.marks[OPENING_QUOTE] = self.spell('"', START)
        is_known = np.array([bool(mark) and lost_marks for mark in self.marks])
        self.may_precede = self._matches([s.left for s in SEPARATORS]) & is_known[:, None]
        """[separators, words] whether the word may stand before the separator."""
        self.may_follow = self._matches([s.right for s in SEPARATORS]) & is_known[:, None]
        self.may_follow[[SPACE, OPENING]] = True
        self.may_precede[: OPENING_QUOTE + 1] = False
        self.is_marked = np.array([word.rstrip("\"'”’)").endswith(END_MARKS) for word in words])
        """[words] whether it ends a sentence with a mark of its own."""
        self.endings = {opened: self._endings(marks, end_ids) for opened, marks in _ENDINGS.items()}
        """By the mark that is still to close: each token that ends a sentence, with its text."""

    def tokens(self) -> list[int]:
        """Every token that any writing may use."""
        spellings = [*self.marks, *(s for form in self.forms for s in (form.spaced, form.joined))]
        used = {token for spelling in spellings for token in spelling}
        return sorted(used.union(*self.endings.values()))

    def _endings(self, marks: Sequence[str], end_ids: Sequence[int]) -> dict[int, str]:
        spelled = {mark: self._spell_mark(mark) for mark in marks}
        single = {subwords[0]: mark for mark, subwords in spelled.items() if len(subwords) == 1}
        if not single and marks != END_MARKS:
            return self._endings(END_MARKS, end_ids)
        return single or dict.fromkeys(end_ids, ".")

    def _matches(self, patterns: Sequence[str]) -> Booleans:
        found = {
            pattern: [bool(re.fullmatch(pattern, word, re.IGNORECASE)) for word in self.words]
            for pattern in set(patterns)
        }
        return np.array([found[pattern] for pattern in patterns])

    def _forms(self, word: int) -> list[Form]:
        text = self.words[word]
        restored = whole_negation(text, self._bag) or as_clitic(text, self._bag) or text
        spellings = dict.fromkeys([text, text if text == _WORD_OR_STEM else restored])
        casings = [casing for spelling in spellings for casing in self._casings(spelling)]
        spelled = {casing: self.spell(casing, AFTER_WORD) for casing in casings}
        spelled = {casing: subwords for casing, subwords in spelled.items() if subwords}
        if not spelled:
            raise BeamstarError(f"the neural model's vocabulary cannot spell {text!r}")
        # A model that folds case reads several casings alike. The first one stands for them.
        distinct = {subwords: casing for casing, subwords in reversed(spelled.items())}
        fewest = min(map(len, distinct))
        # The vocabulary spells out a casing that it never saw. Drop such a casing.
        kept = [
            (casing, subwords)
            for subwords, casing in reversed(distinct.items())
            if len(subwords) <= fewest + 1 or casing == _capitalized(text)
        ]
        has_capital = self._lost_case and any(casing[0].isupper() for casing, _ in kept)
        return [
            Form(
                word,
                casing,
                subwords,
                self.spell(casing, START) or subwords,
                may_open=casing[0].isupper() or not has_capital,
                attaches=bool(_CLITIC.fullmatch(casing)) or casing[0] in ".,;:!?)",
            )
            for casing, subwords in kept
        ]

    def _casings(self, text: str) -> list[str]:
        if not self._lost_case or _CLITIC.fullmatch(text):
            return [text]
        casings = [text, _capitalized(text), *self._vocabulary_casings().get(text, ())]
        if len(text) <= _LONGEST_ACRONYM:
            casings.append(text.upper())
        if name := re.fullmatch(r"(mc|[od]['’])(\w{3,}.*)", text):
            casings.append(_capitalized(name[1]) + _capitalized(name[2]))
        if possessive := re.fullmatch(r"(\w{2,5})(['’]s)", text):
            casings.append(possessive[1].upper() + possessive[2])
        return casings

    def _vocabulary_casings(self) -> dict[str, list[str]]:
        """The whole words of the vocabulary that have a capital inside, such as `iPhone`."""
        if self._tokenizer not in _VOCABULARY_CASINGS:
            casings = defaultdict(list)
            for piece in self._tokenizer.pieces:
                if piece.startswith(b" ") and piece[2:] != piece[2:].lower():
                    text = piece[1:].decode(errors="replace")
                    casings[text.lower()].append(text)
            _VOCABULARY_CASINGS[self._tokenizer] = dict(casings)
        return _VOCABULARY_CASINGS[self._tokenizer]

    def _spell_mark(self, mark: str) -> SubwordIds:
        """The subwords that add exactly `mark` to a word, or none if the vocabulary lacks it."""
        try:
            return tuple(self._tokenizer.encode_after([mark], AFTER_WORD)[0]) if mark else ()
        except BeamstarError:
            return ()

    def spell(self, text: str, after: str) -> SubwordIds:
        """The subwords of `text`, or none if the vocabulary lacks it."""
        if after == AFTER_WORD and _CLITIC.fullmatch(text):
            return self._spell_mark(text)
        try:
            return tuple(self._tokenizer.spell(text, after))
        except BeamstarError:
            return ()


def _capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
