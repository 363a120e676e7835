"""The words of n-gram models as a trie of spellings in the labels' case, so that a kernel can
follow a word as it grows.

A word of several units (see `steering/word_ends.py`) is spelled with spaces between them. If the
text leaves such a word half way, its node says how to read what has passed. With the words "well",
"well-known" and "-":

    node          "well - kn"     "- kn"
    first         "well"          "-"
    rest          "- kn"          "kn"

So that each rest is a node, the trie also holds the ends of those words.
"""

import threading
import warnings
from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from beamstar._support.byte_trie import (
    ROOT,
    ByteTrie,
    PackedStrings,
    build_trie,
    child,
    raise_to_descendants,
)
from beamstar._support.jit import as_int, lean_kernel
from beamstar.errors import BeamstarWarning
from beamstar.ngram.model import NgramModel
from beamstar.ngram.query.word_tables import WordTables, empty_context, no_binary
from beamstar.ngram.text import MARKERS, encode
from beamstar.ngram.trie import UNKNOWN, Trie
from beamstar.speech.ctc.alphabet import SPACE, Alphabet
from beamstar.steering.word_ends import SENTENCE_ENDS, is_mark, is_punctuation, units_of

WORD, MARK, SENTENCE_END, IGNORED = range(4)
"""The kinds of spelling. `IGNORED` is punctuation that the model lacks."""

_SAMPLE = 200
"""The likeliest words, which show whether the labels can spell the model's language."""


class CtcLexicon(NamedTuple):
    """The arrays after `spellings` are [its nodes], or [its nodes, models]."""

    models: tuple[WordTables, ...]  # Several only for pyctcdecode's `MultiLanguageModel`.
    columns: NDArray[np.int64]  # [models + 1] Where each one's context starts in a row of all.
    spellings: ByteTrie
    word: NDArray[np.int32]  # The id of the word that ends here, or `UNKNOWN`.
    is_known: NDArray[np.bool_]  # Whether that word is spared the charge for unknown words.
    starts_known: NDArray[np.bool_]
    kind: NDArray[np.uint8]
    ended_units: NDArray[np.int32]  # The spaces in the spelling. If there are any:
    first: NDArray[np.int32]  # The node of its first word,
    rest: NDArray[np.int32]  # and that of what follows.


_built: "WeakKeyDictionary[NgramModel, dict[object, CtcLexicon]]" = WeakKeyDictionary()
_lock = threading.Lock()


def lexicon_of(model: NgramModel | None, alphabet: Alphabet) -> CtcLexicon:
    """The lexicon of a model whose words end wherever a unit does."""
    if model is None:
        return _no_lexicon()
    marks = frozenset(filter(is_punctuation, alphabet.units))
    with _lock:
        built = _built.setdefault(model, {})
        if (key := (alphabet.casing, marks)) not in built:
            built[key] = _build_of_units(model, alphabet, marks)
        return built[key]


def lexicon_like_pyctcdecode(
    models: Sequence[tuple[NgramModel, Collection[str]]], alphabet: Alphabet
) -> CtcLexicon:
    """The lexicon of models whose words end only at spaces, each with its list of known words.

    If a list has none of its model's words, they are all known, but only once they have ended.
    """
    if not models:
        return _no_lexicon()
    ids = [_ids_by_spelling(model, alphabet, exact_first=True) for model, _ in models]
    texts = list({spelling: None for each in ids for spelling in each})
    lexicon, nodes = _allocate([model.word_tables for model, _ in models], texts)
    for column, ((model, listed), own) in enumerate(zip(models, ids, strict=True)):
        lexicon.word[nodes, column] = [own.get(text, UNKNOWN) for text in texts]
        is_known = lexicon.word[nodes, column] != UNKNOWN
        is_listed = is_known
        if listed is not model.vocabulary:
            cased = set(map(alphabet.cased, listed))
            is_listed = is_known & [text in cased for text in texts]
        lexicon.is_known[nodes, column] = is_listed if is_listed.any() else is_known
        _mark_starts(lexicon, column, nodes[is_listed])
    return lexicon


def _build_of_units(model: NgramModel, alphabet: Alphabet, marks: Collection[str]) -> CtcLexicon:
    words = _ids_by_spelling(model, alphabet, exact_first=False)
    ids = {" ".join(units_of(spelling)): word for spelling, word in words.items()}
    ids.pop("", None)
    kinds = {text: MARK for text in ids if is_mark(text[0])}
    if model.tokenizer == "words":
        kinds |= dict.fromkeys(SENTENCE_ENDS & kinds.keys(), SENTENCE_END)
    ignored = [mark for mark in marks if mark not in ids]
    ends = {
        text[place + 1 :]: None
        for text in ids
        if " " in text
        for place, character in enumerate(text)
        if character == " "
    }
    lexicon, nodes = _allocate([model.word_tables], [*ids, *kinds, *ignored, *ends])
    known, of_marks, of_ignored, _ = np.split(
        nodes, np.cumsum([len(ids), len(kinds), len(ignored)])
    )
    lexicon.word[known, 0], lexicon.is_known[known, 0] = list(ids.values()), True
    lexicon.kind[of_marks], lexicon.kind[of_ignored] = list(kinds.values()), IGNORED
    _mark_starts(lexicon, 0, known)
    _link_units(lexicon)
    return lexicon


def _allocate(
    models: Sequence[WordTables], texts: list[str]
) -> tuple[CtcLexicon, NDArray[np.int64]]:
    """A lexicon that knows no word yet, and the node of each text."""
    spellings, nodes = build_trie(PackedStrings.of(list(map(encode, texts))))
    shape = len(spellings.edges), len(models)
    lexicon = CtcLexicon(
        tuple(models),
        np.cumsum([0, *(len(empty_context(model)) for model in models)]),
        spellings,
        np.full(shape, UNKNOWN, np.int32),
        np.zeros(shape, np.bool_),
        np.zeros(shape, np.bool_),
        np.full(shape[0], WORD, np.uint8),
        *np.zeros((3, shape[0]), np.int32),
    )
    return lexicon, nodes


def _mark_starts(lexicon: CtcLexicon, column: int, known: NDArray[np.int64]) -> None:
    starts = np.zeros(len(lexicon.word))
    starts[known] = 1
    raise_to_descendants(lexicon.spellings, starts)
    lexicon.starts_known[:, column] = starts > 0


@lean_kernel
def _link_units(lexicon: CtcLexicon) -> None:
    for node in range(1, len(lexicon.word)):
        parent, byte = lexicon.spellings.edges[node] >> 8, lexicon.spellings.edges[node] & 0xFF
        was_one_unit = lexicon.ended_units[parent] == 0
        lexicon.ended_units[node] = lexicon.ended_units[parent] + (byte == SPACE)
        if byte == SPACE and (was_one_unit or lexicon.is_known[parent, 0]):
            lexicon.first[node], lexicon.rest[node] = parent, ROOT
        elif not was_one_unit:
            lexicon.first[node] = lexicon.first[parent]
            lexicon.rest[node] = child(lexicon.spellings, as_int(lexicon.rest[parent]), byte)


@cache
def _no_lexicon() -> CtcLexicon:
    """Arrays of the same types, so that one compiled kernel serves with and without a model."""
    ids, scores, level_start = np.zeros(3, np.uint32), np.zeros(3, np.float32), np.array([0, 3])
    ids.flags.writeable = scores.flags.writeable = level_start.flags.writeable = False
    ngrams = Trie(ids, scores, scores, ids, level_start, 0.0)
    return _allocate([WordTables(ngrams, no_binary())], [])[0]


def _ids_by_spelling(model: NgramModel, alphabet: Alphabet, exact_first: bool) -> dict[str, int]:
    """Of words that the labels spell alike, such as "the" and "The", the likeliest counts; or with
    `exact_first`, the one that is written so."""
    scores = model.word_tables.trie.log_prob[len(MARKERS) : len(model.vocabulary)]
    rising = (len(MARKERS) + np.argsort(scores, kind="stable")).tolist()
    words = list(model.vocabulary)
    if alphabet.casing == "mixed" and model.casing != "mixed":
        forms = (str.upper, str.capitalize, str.lower, str)
        ids = {form(words[word]): word for form in forms for word in rising}
    else:
        ids = {alphabet.cased(words[word]): word for word in rising}
    if exact_first and model.casing == "mixed":
        ids |= {words[word]: word for word in rising if words[word] in ids}
    if model.tokenizer == "words" and not alphabet.can_spell_all(["."]):  # "Mr." is said "mr".
        ids |= {
            spelling[:-1]: word
            for spelling, word in ids.items()
            if spelling.endswith(".") and spelling[:-1].isalpha() and spelling[:-1] not in ids
        }
    _warn_of_another_script([words[word] for word in rising[-_SAMPLE:]], alphabet)
    return ids


def _warn_of_another_script(words: list[str], alphabet: Alphabet) -> None:
    spelled = sum(alphabet.can_spell_all([alphabet.cased(word)]) for word in words)
    if 2 * spelled < len(words):
        warnings.warn(
            f"the labels can spell only {spelled} of the language model's {len(words)} likeliest "
            "words; is it a model of the same language?",
            BeamstarWarning,
            stacklevel=2,
        )
