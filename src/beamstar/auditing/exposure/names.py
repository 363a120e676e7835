"""Which words are the names of people, places or organisations, whatever their case.

SCOWL's dictionary says which words are ordinary, and which are written with a capital. Faker adds
first and last names. Many words are both, such as "will" and "baker". The English model tells those
apart: an ordinary word is common, or follows articles more than titles. A word that no list has is
judged by its spelling.
"""

import lzma
import re
from collections.abc import Iterable
from enum import IntEnum
from functools import cache
from importlib import import_module
from importlib.resources import files
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

from beamstar.auditing.analyzers.base import caseless
from beamstar.ngram.default import default_model
from beamstar.ngram.model import NgramModel

_LOCALES = """en en_US en_GB en_IE en_IN en_PK en_TH es_ES de_DE fr_FR it_IT pt_BR nl_NL sv_SE fi_FI
    pl_PL cs_CZ tr_TR id_ID sw yo_NG"""
_BEFORE_NAMES = "mr mrs ms dr senator professor john david michael james robert mary"
_BEFORE_WORDS = "the a an this their its some very be"
# Shares of a word's uses, and natural log-probabilities. Chosen by reading the commonest words
# on each side of each limit, and with benchmarks/audit_names.py --tune.
_AFTER_NAMES, _AFTER_WORDS, _BEFORE_A_NAME, _AFTER_A = 0.02, 0.12, 0.1, 0.025
_FUNCTION_WORD, _EVERYDAY, _UNCOMMON, _RARE, _VERY_RARE = -7.5, -8.5, -9.7, -12.0, -13.0
_SPELLED_LIKE_A_NAME = -1.0  # The log-odds of its letter trigrams.
_CONTRACTION_STEMS = """don haven won aren didn doesn isn wasn weren hasn hadn couldn wouldn shouldn
    mustn needn shan ain ll ve re nt t"""  # What tokenizers leave of "don't" and "we'll".
_CALENDAR = """monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thur
    thurs fri sat sun january february march july september october november december feb apr jun
    jul aug sep sept oct nov dec christmas xmas easter"""
_NOT_PEOPLE = "english french spanish german dutch greek thai muslim muslims god internet"
_PEOPLES = re.compile(r"(an|ese|ish|i|ic|ist|ism|ch|ab)s?$")
_MOST_CACHED = 200_000


class WordClass(IntEnum):
    """How much it takes for a word to be read as a name."""

    NEVER = 0
    """A function word, a weekday, a contraction, or an adjective such as "Italian"."""
    ORDINARY = 1
    """It is part of a name only with a capital, beside a name."""
    POSSIBLE = 2
    """It is a name with a capital inside a sentence, after a title, or beside a name."""
    UNLISTED = 3
    """No list has it, and it is not spelled like a name. Any capital makes it one."""
    NAME = 4


def _share_after(lm: NgramModel, words: str) -> NDArray[np.float64]:
    """For each word of the model, the share of its uses that follow one of `words`."""
    trie, mass = lm.trie, np.zeros(len(lm.vocabulary))
    for word in lm.word_ids(words.split()):
        pairs = slice(trie.first_child[word], trie.first_child[word + 1])
        mass[trie.word[pairs]] += np.exp(trie.log_prob[pairs] + trie.log_prob[word])
    return mass / np.exp(trie.log_prob[: len(mass)].astype(np.float64))


def _trigrams(words: Iterable[str]) -> NDArray[np.int64]:
    """Each three letters as a number below 2**15. A space stands before and after each word."""
    codes = np.frombuffer(f" {' '.join(words)} ".encode(), np.uint8).astype(np.int64) % 32
    return (codes[:-2] << 10 | codes[1:-1] << 5 | codes[2:])[codes[1:-1] > 0]


def _trigram_shares(words: Iterable[str]) -> NDArray[np.float64]:
    counts = np.bincount(_trigrams(words), minlength=2**15)
    return counts / counts.sum() + 1e-5


def _faker_names(locales: Iterable[str], part: str) -> set[str]:
    providers = (import_module(f"faker.providers.person.{each}").Provider for each in locales)
    names = (caseless(name) for provider in providers for name in getattr(provider, part))
    return {name for name in names if name.isalpha()}


class NameLists:
    """Classifies words without case or accents. It can be pickled."""

    def __init__(self) -> None:
        text = lzma.decompress((files(__package__) / "scowl.txt.xz").read_bytes()).decode()
        ordinary, proper, acronyms = (
            set(caseless(" ".join(re.findall(pattern, text))).split())
            for pattern in (
                r"(?m)^[^A-Z\n].*",
                r"(?m)^[A-Z](?:.*[^A-Z\n])?[^A-Z\n]$",
                r"(?m)^.*[A-Z]s?$",
            )
        )
        lm, people = default_model(), _faker_names(_LOCALES.split(), "first_names")
        people |= _faker_names(_LOCALES.split(), "last_names")
        # A name of another language, such as "Can", counts only if it is no English word.
        people -= ordinary - proper
        self.first = frozenset(_faker_names(["en_US"], "first_names"))
        """First names. A possible name that follows one is a name."""
        frequent = self.first | _faker_names(["en_US"], "last_names")
        known = [lm.vocabulary[id] for id in range(len(lm.vocabulary))]
        unigram = lm.trie.log_prob[: len(known)]

        def among(words: frozenset[str] | set[str]) -> NDArray[np.bool_]:
            return np.array([word in words for word in known])

        def words(chosen: NDArray[np.bool_]) -> set[str]:
            return {known[id] for id in np.flatnonzero(chosen).tolist()}

        is_listed, is_titled = among(people), _share_after(lm, _BEFORE_NAMES) > _AFTER_NAMES
        takes_no_article = _share_after(lm, _BEFORE_WORDS) < _AFTER_WORDS
        is_rare = unigram < np.where(among(frequent), _UNCOMMON, _RARE)
        is_sure = takes_no_article & is_listed & (is_titled | is_rare)
        is_sure |= is_listed & (unigram < _VERY_RARE) & among(frequent)
        for word in np.flatnonzero(among(self.first)):  # Such as "john", which is common.
            pairs = slice(lm.trie.first_child[word], lm.trie.first_child[word + 1])
            before = np.exp(lm.trie.log_prob[pairs])[is_titled[lm.trie.word[pairs]]].sum()
            is_sure[word] |= before > _BEFORE_A_NAME and takes_no_article[word]

        takes_a = words(_share_after(lm, "a an") > _AFTER_A) & (proper - people)
        peoples = {word for word in takes_a if _PEOPLES.search(word)}
        never = words(~is_listed & (unigram >= _FUNCTION_WORD)) & ordinary
        never |= peoples | {f"{word}s" for word in peoples}
        never |= {word.replace("'", "") for word in known if re.search("'[^s]", word)} - (
            ordinary | proper | people
        )
        never.update(f"{_CONTRACTION_STEMS} {_CALENDAR} {_NOT_PEOPLE}".split())
        never.update(f"{day}s" for day in _CALENDAR.split()[:7])
        never.update(word for word in proper if word.startswith("i'"))
        acronyms |= {f"{word}s" for word in acronyms} - proper
        names = ((proper | people) - ordinary) | words(is_sure)
        names = {name for name in names if len(name) > 2} - (acronyms - people)
        self._classes = {
            **dict.fromkeys(ordinary | acronyms | proper, WordClass.ORDINARY),
            **dict.fromkeys(
                (proper - words(~takes_no_article & ~is_rare)) | people, WordClass.POSSIBLE
            ),
            **dict.fromkeys(names, WordClass.NAME),
            **dict.fromkeys(never, WordClass.NEVER),
            "don": WordClass.POSSIBLE,
        }
        self.everyday = frozenset(words(unigram > _EVERYDAY))
        """Words that stand beside a name too often by chance, such as "will" and "day"."""
        self._common = frozenset(words(unigram > _RARE) & ordinary)
        self._attested = frozenset(known).difference(self._classes)  # In use, and so no slips.
        self._odds = np.log(_trigram_shares(names) / _trigram_shares(ordinary))
        self._judged: dict[str, WordClass] = {}

    def words(self) -> list[str]:
        return sorted(self._classes)

    def is_listed(self, word: str) -> bool:
        return word in self._classes

    def is_ordinary(self, word: str) -> bool:
        return self._classes.get(word, WordClass.NAME) < WordClass.NAME

    def classify(self, word: str) -> WordClass:
        if (found := self._classes.get(word, self._judged.get(word))) is None:
            if len(self._judged) > _MOST_CACHED:
                self._judged.clear()
            found = self._judged[word] = self._judge(word)
        return found

    def _judge(self, word: str) -> WordClass:
        if len(parts := re.split("['’-]", word)) > 1:  # Such as "O'Neill", or "I'll".
            if parts[-1] in _CONTRACTION_STEMS.split():
                return WordClass.NEVER
            return max(self.classify(part) if part[1:] else WordClass.NEVER for part in parts)
        if len(word) < 3 or not word.isascii():
            return WordClass.NAME if re.search("[a-z]{2}", word[1:]) else WordClass.POSSIBLE
        is_noise = not re.search("[aeiouy]", word) or re.search(r"(..?)\1\1|.{40}", word)
        if is_noise or (word not in self._attested and self._is_misspelt(word)):
            return WordClass.POSSIBLE
        is_like_a_name = self._odds[_trigrams([word])].sum() > _SPELLED_LIKE_A_NAME
        return WordClass.NAME if is_like_a_name else WordClass.UNLISTED

    def _is_misspelt(self, word: str) -> bool:
        """Whether it is a common word with one slip, or a long run of common words."""
        for at in range(len(word) + 1):
            head, tail = word[:at], word[at:]
            slips = [head + tail[1:], head + tail[1::-1] + tail[2:]]
            slips += [head + letter + tail for letter in ascii_lowercase]
            if not self._common.isdisjoint(slips):
                return True
        ends = {0}
        for end in range(3, len(word) + 1):
            if any(end - start > 2 and word[start:end] in self._common for start in ends):
                ends.add(end)
        return len(word) > 7 and len(word) in ends


@cache
def name_lists() -> NameLists:
    return NameLists()
