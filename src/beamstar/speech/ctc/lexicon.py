"""An n-gram model's words as a trie of spellings in the labels' case, so that a kernel can follow a
word as it grows."""

import threading
import warnings
from collections.abc import Collection
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from beamstar._support.byte_trie import ByteTrie, PackedStrings, build_trie, raise_to_descendants
from beamstar.errors import BeamstarWarning
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import MARKERS, encode
from beamstar.ngram.trie import UNKNOWN, Trie
from beamstar.speech.ctc.alphabet import Alphabet

_SAMPLE = 200
"""The likeliest words, which show whether the labels can spell the model's language."""


class CtcLexicon(NamedTuple):
    """The arrays are [nodes of `spellings`]."""

    ngrams: Trie
    spellings: ByteTrie
    word: NDArray[np.int64]  # The id of the word that ends here, or `UNKNOWN`.
    is_known: NDArray[np.bool_]  # Whether that word is spared the charge for unknown words.
    starts_known: NDArray[np.bool_]


_built: "WeakKeyDictionary[NgramModel, dict[str, CtcLexicon]]" = WeakKeyDictionary()
_lock = threading.Lock()


def lexicon_of(
    model: NgramModel | None, alphabet: Alphabet, known: Collection[str] | None = None
) -> CtcLexicon:
    """The lexicon of a model, in which only the `known` words count as known, if they are given."""
    if model is None:
        return _no_lexicon()
    if known is not None:
        return _build(model, alphabet, set(map(alphabet.cased, known)))
    with _lock:
        by_casing = _built.setdefault(model, {})
        if alphabet.casing not in by_casing:
            by_casing[alphabet.casing] = _build(model, alphabet, None)
        return by_casing[alphabet.casing]


@cache
def _no_lexicon() -> CtcLexicon:
    """Arrays of the same types, so that one compiled kernel serves with and without a model."""
    ids, scores, level_start = np.zeros(3, np.uint32), np.zeros(3, np.float32), np.array([0, 3])
    ids.flags.writeable = scores.flags.writeable = level_start.flags.writeable = False
    ngrams = Trie(ids, scores, scores, ids, level_start, 0.0)
    flags = np.ones(1, np.bool_)
    return CtcLexicon(
        ngrams, build_trie(PackedStrings.of([]))[0], np.zeros(1, np.int64), flags, flags
    )


def _build(model: NgramModel, alphabet: Alphabet, known: set[str] | None) -> CtcLexicon:
    scores = model.trie.log_prob[len(MARKERS) : len(model.vocabulary)]
    rising = (len(MARKERS) + np.argsort(scores, kind="stable")).tolist()
    words = list(model.vocabulary)
    # Where several words have one spelling, as "the" and "The" do, the likeliest comes last.
    if alphabet.casing == "mixed" and model.casing != "mixed":
        forms = (str.upper, str.capitalize, str.lower, str)
        ids = {form(words[word]): word for form in forms for word in rising}
    else:
        ids = {alphabet.cased(words[word]): word for word in rising}
    if model.tokenizer == "words" and not alphabet.can_spell_all(["."]):  # "Mr." is said "mr".
        ids |= {
            spelling[:-1]: word
            for spelling, word in ids.items()
            if spelling.endswith(".") and spelling[:-1].isalpha() and spelling[:-1] not in ids
        }
    _warn_of_another_script([words[word] for word in rising[-_SAMPLE:]], alphabet)
    spellings, nodes = build_trie(PackedStrings.of(list(map(encode, ids))))
    word_at = np.full(len(spellings.edges), UNKNOWN, np.int64)
    word_at[nodes] = list(ids.values())
    starts_known = np.zeros(len(word_at))
    starts_known[nodes] = True if known is None else [spelling in known for spelling in ids]
    is_known = starts_known > 0
    raise_to_descendants(spellings, starts_known)
    return CtcLexicon(model.trie, spellings, word_at, is_known, starts_known > 0)


def _warn_of_another_script(words: list[str], alphabet: Alphabet) -> None:
    spelled = sum(alphabet.can_spell_all([alphabet.cased(word)]) for word in words)
    if 2 * spelled < len(words):
        warnings.warn(
            f"the labels can spell only {spelled} of the language model's {len(words)} likeliest "
            "words; is it a model of the same language?",
            BeamstarWarning,
            stacklevel=2,
        )
