"""Boosted phrases as an Aho-Corasick automaton over bytes, which kernels step as they write.

A phrase is matched with a space on each side, so only as whole words. With " new york " worth 10:

    text so far    " new"   " new yo"   " new york"   " new york "   " new yorker"
    on loan         3.75      7.5          10             0               0
    earned           0         0            0            10               0

The loan keeps a phrase in the beam while it is spelled, and counts in no final score.
"""

from collections.abc import Iterable, Mapping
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
from beamstar.speech.ctc.alphabet import Alphabet
from beamstar.steering.phrases import casings_of, warn_of_unspellable

SPACE = ord(" ")


class Hotwords(NamedTuple):
    """The arrays are [nodes of `phrases`]."""

    phrases: ByteTrie
    fallback: NDArray[np.int64]  # The longest proper suffix that is a node.
    earned: NDArray[np.float64]  # By the phrases that end here.
    loan: NDArray[np.float64]


def compile_hotwords(weights: Mapping[str, float], alphabet: Alphabet, recase: bool) -> Hotwords:
    """The automaton of some phrases. With `recase`, labels of both cases get each usual casing."""
    texts, worth = _spellings(weights, alphabet, recase)
    lines = " " + " \n ".join(texts) + " \n" if texts else ""
    phrases, nodes = build_trie(PackedStrings.of_lines(encode(lines)))
    size = len(phrases.edges)
    hotwords = Hotwords(phrases, np.zeros(size, np.int64), np.zeros(size), np.zeros(size))
    depths, characters = np.zeros(size, np.int32), np.zeros(size, np.int64)
    _price(hotwords, nodes, np.array(worth, float), depths, characters)
    _link(hotwords, np.argsort(depths, kind="stable"))
    if worth and worth[0] < 0:  # pyctcdecode takes one negative weight for all its hotwords.
        np.negative(hotwords.loan, out=hotwords.loan)
    return hotwords


def _spellings(
    weights: Mapping[str, float], alphabet: Alphabet, recase: bool
) -> tuple[list[str], list[float]]:
    """The texts to match, and the weight of each."""
    texts = alphabet.cased(normalize("\n".join(weights))).split("\n") if weights else []
    if not (recase and alphabet.casing == "mixed") and alphabet.can_spell_all(texts):
        return texts, list(weights.values())
    spelled: dict[str, float] = {}
    unspellable = []
    for text, (phrase, weight) in zip(texts, weights.items(), strict=True):
        forms: Iterable[str] = casings_of(text) if recase and alphabet.casing == "mixed" else [text]
        forms = [form for form in forms if alphabet.can_spell_all([form])]
        spelled |= {form: max(weight, spelled.get(form, weight)) for form in forms}
        if not forms:
            unspellable.append(phrase)
    warn_of_unspellable(unspellable)
    return list(spelled), list(spelled.values())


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
    """A node's loan is its share, by characters, of the phrase below it that pays soonest."""
    edges, loan = hotwords.phrases.edges, hotwords.loan
    for node in range(1, len(edges)):
        parent, starts_character = edges[node] >> 8, edges[node] & 0xC0 != 0x80
        depths[node], characters[node] = depths[parent] + 1, characters[parent] + starts_character
    for phrase in range(len(ends)):
        end, last = ends[phrase], edges[ends[phrase]] >> 8
        if abs(weights[phrase]) > abs(hotwords.earned[end]):
            hotwords.earned[end] = weights[phrase]
            loan[last] = abs(weights[phrase]) / (characters[last] - 1)
    raise_to_descendants(hotwords.phrases, loan)
    for node in range(len(edges)):
        loan[node] *= max(characters[node] - 1, 0)


@lean_kernel
def _link(hotwords: Hotwords, shallowest_first: NDArray[np.int64]) -> None:
    for node in shallowest_first[1:]:
        parent, byte = hotwords.phrases.edges[node] >> 8, hotwords.phrases.edges[node] & 0xFF
        suffix = as_int(ROOT)
        if parent != ROOT:
            suffix = next_node(hotwords, hotwords.fallback[parent], byte)
        hotwords.fallback[node] = suffix
        hotwords.earned[node] += hotwords.earned[suffix]
        hotwords.loan[node] = max(hotwords.loan[node], hotwords.loan[suffix])
