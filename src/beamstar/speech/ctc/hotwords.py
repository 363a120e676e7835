"""Boosted phrases as an Aho-Corasick automaton over bytes, which kernels step as they write.

A phrase is matched with a space on each side and between its units (see `steering/word_ends.py`),
so only as whole words. With " york " worth 10:

    text so far     " y"    " yor"    " york"    " york "    " yorker"
    partial bonus   2.5      7.5        10          0            0
    earned           0        0          0         10            0

The partial bonus keeps a phrase in the beam while it is spelled, and counts in no final score.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.byte_trie import (
    OUTSIDE,
    ROOT,
    ByteTrie,
    PackedStrings,
    build_trie,
    child,
    raise_to_descendants,
)
from beamstar._support.jit import as_int, lean, lean_kernel
from beamstar.ngram.text import encode, normalize
from beamstar.speech.ctc.alphabet import SPACE, Alphabet
from beamstar.steering.phrases import casings_of, plurals_of, warn_of_unspellable
from beamstar.steering.word_ends import units_of

WRITTEN_SPACE = 1
"""The byte that stands for a text's own space, as one more unit: "on't" is not "on 't"."""


class Hotwords(NamedTuple):
    """The arrays are [nodes of `phrases`]."""

    phrases: ByteTrie
    fallback: NDArray[np.int64]  # The longest proper suffix that is a node.
    earned: NDArray[np.float64]  # By the phrases that end here.
    partial_bonus: NDArray[np.float64]


def compile_boosts(weights: Mapping[str, float], alphabet: Alphabet) -> Hotwords:
    """The automaton of some phrases, each in its usual casings and in the plural."""
    worth: dict[str, float] = {}
    unspellable = []
    for phrase, weight in weights.items():
        text = normalize(phrase)
        forms = casings_of(text) if alphabet.casing == "mixed" else [alphabet.cased(text)]
        if not (forms := [form for form in forms if alphabet.can_spell_all([form])]):
            unspellable.append(phrase)
        for form in (*forms, *map(alphabet.cased, plurals_of(forms))):
            spaced = " ".join(units_of(form.replace(" ", chr(WRITTEN_SPACE))))
            worth[spaced] = max(weight, worth.get(spaced, 0))
    warn_of_unspellable(unspellable)
    return _compile(list(worth), list(worth.values()))


def compile_hotwords(words: list[str], weight: float, alphabet: Alphabet) -> Hotwords:
    """The automaton of pyctcdecode's hotwords, which end only at spaces."""
    texts = alphabet.cased(normalize("\n".join(words))).split("\n") if words else []
    if not alphabet.can_spell_all(texts):
        spellable = {w: t for w, t in zip(words, texts, strict=True) if alphabet.can_spell_all([t])}
        warn_of_unspellable([word for word in words if word not in spellable])
        texts = list(spellable.values())
    return _compile(texts, [weight] * len(texts))


def _compile(texts: list[str], worth: list[float]) -> Hotwords:
    lines = " " + " \n ".join(texts) + " \n" if texts else ""
    phrases, nodes = build_trie(PackedStrings.of_lines(encode(lines)))
    size = len(phrases.edges)
    hotwords = Hotwords(phrases, np.zeros(size, np.int64), np.zeros(size), np.zeros(size))
    depths, characters = np.zeros(size, np.int32), np.zeros(size, np.int64)
    _price(hotwords, nodes, np.array(worth, float), depths, characters)
    _link(hotwords, np.argsort(depths, kind="stable"))
    if worth and worth[0] < 0:  # pyctcdecode takes one negative weight for all its hotwords.
        np.negative(hotwords.partial_bonus, out=hotwords.partial_bonus)
    return hotwords


@lean
def next_node(hotwords: Hotwords, node: int, byte: int) -> int:
    """The automaton's state after one more byte."""
    while True:
        if node == ROOT and byte != SPACE:  # The usual case: inside a word that starts no phrase.
            return ROOT
        after = child(hotwords.phrases, node, byte)
        if after != OUTSIDE or node == ROOT:
            return max(after, ROOT)
        node = hotwords.fallback[node]


@lean_kernel
def _price(
    hotwords: Hotwords,
    ends: NDArray[np.int64],
    weights: NDArray[np.float64],
    depths: NDArray[np.int32],
    characters: NDArray[np.int64],
) -> None:
    """A node's partial bonus is its share, by characters, of the shortest phrase below."""
    edges, bonus = hotwords.phrases.edges, hotwords.partial_bonus
    for node in range(1, len(edges)):
        parent, starts_character = edges[node] >> 8, edges[node] & 0xC0 != 0x80
        depths[node], characters[node] = depths[parent] + 1, characters[parent] + starts_character
    for phrase in range(len(ends)):
        end, last = ends[phrase], edges[ends[phrase]] >> 8
        if abs(weights[phrase]) > abs(hotwords.earned[end]):
            hotwords.earned[end] = weights[phrase]
            bonus[last] = abs(weights[phrase]) / (characters[last] - 1)
    raise_to_descendants(hotwords.phrases, bonus)
    for node in range(len(edges)):
        bonus[node] *= max(characters[node] - 1, 0)


@lean_kernel
def _link(hotwords: Hotwords, shallowest_first: NDArray[np.int64]) -> None:
    for node in shallowest_first[1:]:
        parent, byte = hotwords.phrases.edges[node] >> 8, hotwords.phrases.edges[node] & 0xFF
        suffix = as_int(ROOT)
        if parent != ROOT:
            suffix = next_node(hotwords, hotwords.fallback[parent], byte)
        hotwords.fallback[node] = suffix
        hotwords.earned[node] += hotwords.earned[suffix]
        hotwords.partial_bonus[node] = max(
            hotwords.partial_bonus[node], hotwords.partial_bonus[suffix]
        )
