"""Which words are people's names, in text that has no capitals.

Faker's lists of first and last names hold ordinary words too, such as "will" and "baker". The
English model tells those apart: they are common, or they follow articles more than titles.
"""

import re
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar.auditing.analyzers.base import caseless
from beamstar.ngram.default import default_model
from beamstar.ngram.model import NgramModel

_LOCALES = ("en", "en_US", "en_GB", "en_IE", "en_IN", "es_ES", "de_DE", "fr_FR", "it_IT", "pt_BR")
_BEFORE_NAMES = "mr mrs ms dr senator professor john david michael james robert mary"
_BEFORE_WORDS = "the a an this their its some very be"
# Shares of a word's uses, and natural log-probabilities. Chosen by reading the commonest words
# on each side of each limit.
_AFTER_NAMES, _AFTER_WORDS, _BEFORE_A_NAME = 0.02, 0.12, 0.1
_FUNCTION_WORD, _UNCOMMON, _RARE, _VERY_RARE = -7.5, -9.7, -12.0, -13.0
_LIKE_A_NAME = -14.0
_INFLECTED = re.compile(r"'|(s|ed|ing|ly|ion|ment|ful|ble|ive|ous|ity|ism|ist|ize|ate|al|ic|ry)$")
_CONTRACTION_STEMS = frozenset(["don", "haven", "won"])  # What scikit-learn leaves of "don't".


class NameLists(NamedTuple):
    """Words without case or accents."""

    sure: frozenset[str]
    possible: frozenset[str]
    """Words that are names only beside another name, or after a title."""
    likely: frozenset[str]
    """Rare words with no article or English suffix. They are names unless the case says not."""
    first: frozenset[str]
    """First names. A possible name that follows one is a name."""
    common: frozenset[str]
    """Words that are not names, even with a capital."""


def _share_after(lm: NgramModel, words: str) -> NDArray[np.float64]:
    """For each word of the model, the share of its uses that follow one of `words`."""
    trie, mass = lm.trie, np.zeros(len(lm.vocabulary))
    for word in lm.word_ids(words.split()):
        pairs = slice(trie.first_child[word], trie.first_child[word + 1])
        mass[trie.word[pairs]] += np.exp(trie.log_prob[pairs] + trie.log_prob[word])
    return mass / np.exp(trie.log_prob[: len(mass)].astype(np.float64))


@cache
def name_lists() -> NameLists:
    lm, listed = default_model(), set[str]()
    american = import_module("faker.providers.person.en_US").Provider
    first = set(map(caseless, american.first_names))
    frequent = first.union(map(caseless, american.last_names))
    for locale in _LOCALES:
        provider = import_module(f"faker.providers.person.{locale}").Provider
        listed.update(caseless(name) for name in (*provider.first_names, *provider.last_names))
    unigram, ids = lm.trie.log_prob[: len(lm.vocabulary)], np.arange(len(lm.vocabulary))
    found = {name: lm.vocabulary.find(name) for name in listed if name.isalpha() and len(name) > 2}
    is_listed = np.isin(ids, list(filter(None, found.values())))
    is_titled = _share_after(lm, _BEFORE_NAMES) > _AFTER_NAMES
    after_words = _share_after(lm, _BEFORE_WORDS)
    takes_no_article = after_words < _AFTER_WORDS
    is_frequent = np.isin(ids, list(filter(None, map(found.get, frequent))))
    is_rare = unigram < np.where(is_frequent, _UNCOMMON, _RARE)
    is_sure = takes_no_article & is_listed & (is_titled | is_rare)
    is_sure |= takes_no_article & is_titled & (unigram < _VERY_RARE)
    is_sure |= is_listed & (unigram < _VERY_RARE)
    for word in filter(None, map(found.get, sorted(first))):  # Such as "john", which is common.
        pairs = slice(lm.trie.first_child[word], lm.trie.first_child[word + 1])
        before_names = np.exp(lm.trie.log_prob[pairs])[is_titled[lm.trie.word[pairs]]].sum()
        is_sure[word] |= before_names > _BEFORE_A_NAME and unigram[word] < _FUNCTION_WORD

    def words(chosen: NDArray[np.bool_]) -> frozenset[str]:
        return frozenset(lm.vocabulary[id] for id in np.flatnonzero(chosen).tolist())

    return NameLists(
        sure=words(is_sure).union(name for name, id in found.items() if id is None)
        - _CONTRACTION_STEMS,
        possible=words(
            (is_listed | is_titled | is_rare & takes_no_article) & (unigram < _FUNCTION_WORD)
        ),
        likely=frozenset(
            word
            for word in words((after_words < _AFTER_NAMES) & (unigram < _LIKE_A_NAME))
            if len(word) > 2 and not _INFLECTED.search(word)
        ),
        first=frozenset(first),
        common=words(~is_listed & (unigram >= _FUNCTION_WORD)),
    )
