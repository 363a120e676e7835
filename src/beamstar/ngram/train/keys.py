"""An n-gram as one number: its parent's number in the high half, and its last word in the low."""

import numpy as np

from beamstar.ngram.arrays import Ints

_KEY_BITS = 64


def make_keys(parents: Ints, words: Ints) -> Ints:
    return parents.astype(np.uint64) << 32 | words


def sort_keys(parents: Ints, words: Ints) -> tuple[Ints, Ints]:
    """The sorted keys of some uint32 pairs, and where each came from. Equal keys keep their order.

    NumPy sorts four times as fast as it argsorts, so each key carries its place. Where 64 bits
    are too few for that, words are sorted first and parents second.
    """
    word_bits, place_bits = int(words.max(initial=0)).bit_length(), (len(words) - 1).bit_length()
    if int(parents.max(initial=0)).bit_length() + word_bits + place_bits <= _KEY_BITS:
        keys, order = _sort(parents.astype(np.uint64) << word_bits | words, place_bits)
        return keys >> word_bits << 32 | keys & (1 << word_bits) - 1, order
    words, by_word = _sort(words.astype(np.uint64), place_bits)
    keys, order = _sort(parents[by_word].astype(np.uint64), place_bits)
    keys <<= 32
    keys |= words[order]
    return keys, by_word[order]


def _sort(values: Ints, place_bits: int) -> tuple[Ints, Ints]:
    """Sort `values` in place."""
    values <<= place_bits
    values |= np.arange(len(values), dtype=np.uint32)
    values.sort()
    order = (values & (1 << place_bits) - 1).view(np.int64)
    values >>= place_bits
    return values, order
