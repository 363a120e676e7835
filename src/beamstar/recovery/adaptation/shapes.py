"""How alike two words are, so that an unseen id can take the place of a seen one.

`blk_4407` has the shape `aaa_9999` and the coarse shape `a_9`.
"""

import re
import zlib
from functools import lru_cache

import numpy as np

from beamstar._support.jit import lean
from beamstar.ngram.text import encode
from beamstar.recovery.graph.automaton import Records, record_type

SHAPE = record_type(
    [
        ("has_digit", np.int64),
        ("coarse", np.int64),  # a checksum
        ("fine", np.int64),  # a checksum
        ("length", np.int64),
        ("head", np.int64),  # the first bytes, with the very first in the lowest bits
        ("tail", np.int64),  # the last bytes, with the very last in the lowest bits
        ("log_prob", np.float64),
    ]
)
Shape = tuple[int, int, int, int, int, int, float]

_AFFIX = 4  # bytes
_UNKNOWN_LOG_PROB = -16.0  # That of a rare word.
_LETTER, _DIGIT, _REPEAT = re.compile(r"[^\W\d_]"), re.compile(r"\d"), re.compile(r"(.)\1+")
_MIXED = re.compile(r"[a9]{3,}")  # Letters and digits in turns, as in a hash.


def _fine_shape(word: str) -> str:
    return _DIGIT.sub("9", _LETTER.sub("a", word))


def coarse_shape(word: str) -> str:
    """The kinds of character that `word` has, in their order."""
    return _MIXED.sub("x", _REPEAT.sub(r"\1", _fine_shape(word)))


@lru_cache(2**12)
def _checksums(fine: str) -> tuple[int, int]:
    return zlib.crc32(encode(coarse_shape(fine))), zlib.crc32(encode(fine))


def shape_of(word: str, log_prob: float | None) -> Shape:
    """The `SHAPE` of a word. `log_prob` is its unigram score, if the model knows it."""
    fine, spelled = _fine_shape(word), encode(word)
    return (
        "9" in fine,
        *_checksums(fine),
        len(word),
        int.from_bytes(spelled[:_AFFIX], "little"),
        int.from_bytes(spelled[-_AFFIX:], "big"),
        _UNKNOWN_LOG_PROB if log_prob is None else log_prob,
    )


@lean
def _shared_bytes(first: int, second: int) -> int:
    shared = 0
    while shared < _AFFIX and first & 255 and first & 255 == second & 255:
        shared, first, second = shared + 1, first >> 8, second >> 8
    return shared


@lean
def affinity(words: Records, one: int, others: Records, other: int) -> float:
    """The odds that `words[one]` takes the place of `others[other]`, against no such place."""
    a, b = words[one], others[other]
    head, tail = _shared_bytes(a.head, b.head), _shared_bytes(a.tail, b.tail)
    # Log-odds, tuned for the likelihood that `fitting` maximises.
    if a.has_digit and b.has_digit:
        score = 1.5 * (a.coarse == b.coarse) + 1.5 * (a.fine == b.fine) + 0.7 * head + 0.3 * tail
        score -= abs(np.log(a.length / b.length))
    elif a.has_digit or b.has_digit:
        score = 0.5 * head - 3.0
    else:
        score = (a.coarse == b.coarse) - 1.0 - 0.3 * abs(a.log_prob - b.log_prob)
        score += 0.5 * max(head - 1, 0) + 0.5 * max(tail - 1, 0)
    return np.exp(score)
