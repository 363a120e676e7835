"""What the CTC kernels work on: prefixes, the trail of their texts, and the rules."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beamstar._support.jit import lean
from beamstar.speech.ctc.alphabet import LabelTable
from beamstar.speech.ctc.hotwords import Hotwords
from beamstar.speech.ctc.lexicon import CtcLexicon

Record: TypeAlias = Any
RecordArray: TypeAlias = Any
"""An array of one of the record types below."""

NONE = -1
WORD_END = -2
"""The label of a trail entry that ends a word, at a space."""
UNIT_END = -3
"""The label of an entry with the scores after a mark, or a character such as a Chinese one."""
MOST_ENTRIES = 4
"""That one label adds to the trail: one for itself, one for its units, and a word on each side."""

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def _record(**fields: type[np.generic]) -> np.dtype[np.void]:
    return np.dtype((np.record, list(fields.items())), align=True)


PREFIX = _record(
    mass=np.float64,  # The log of its paths' summed probability.
    rank=np.float64,
    partial_bonus=np.float64,  # What a boosted phrase under way would add to `rank`.
    text=np.uint64,  # A hash of its whole text.
    partial=np.uint64,  # A hash of the word under way.
    label=np.int32,  # The last, or `NONE`.
    trail=np.int32,  # Its last entry.
    history=np.int32,  # The entry that holds its scores so far.
    closed=np.int32,  # The entry that would end the word under way, once that is scored.
    length=np.int32,  # Of the word under way, in characters; and its frames:
    start=np.int32,
    stop=np.int32,
    letters=np.int32,  # Of the unit under way.
    spelling=np.int32,  # Its node in the lexicon.
    hotword=np.int32,
    is_extra=np.bool_,  # Whether only a partial bonus has kept it in the beam.
)
ENTRY = _record(
    parent=np.int32,
    label=np.int32,
    start=np.int32,  # The first frame of the label, or of the word that ends.
    # The rest is for the end of a word or a unit.
    stop=np.int32,
    previous=np.int32,  # The end of the word before.
    hotword=np.int32,
    score=np.float64,  # Of all words so far.
    word=np.uint64,  # A hash of the word.
    state=np.uint64,  # A hash of all that later words' scores depend on.
    ends_phrase=np.bool_,  # Whether a boost was earned here.
    ends_sentence=np.bool_,  # Whether the next word starts another.
    is_boosted=np.bool_,  # Whether the next word to be scored ends a boosted phrase.
)
COUNTERS = _record(
    frame=np.int64, prefixes=np.int64, entries=np.int64, expanded=np.int64, lost=np.float64
)
WEIGHTS = _record(
    alpha=np.float64,
    beta=np.float64,
    unknown=np.float64,  # Added to an unknown word's log-probability.
    unknown_start=np.float64,  # The look-ahead for a word under way that starts no known word.
    end=np.float64,  # The weight of a sentence's end: `alpha`, or 0.
    context=np.float64,  # The weight of what a word's history adds to its score,
    most_context=np.float64,  # which is held between 0 and this.
)


class CtcRules(NamedTuple):
    """How texts are scored and pruned. Weights are natural logarithms."""

    weights: RecordArray  # [language models]
    has_lm: bool
    width: int
    margin: float  # Prefixes further below the best are dropped.
    least_log_prob: float  # Less likely labels are not tried, but for a frame's best.
    recombines: bool  # Of prefixes whose futures score alike, keep only the best.
    most_gain: float  # What ending a word can add; NaN if no bound is wanted.
    like_pyctcdecode: bool
    history: int = 1  # The last words by which pyctcdecode tells prefixes apart.


class CtcTables(NamedTuple):
    labels: LabelTable
    lexicon: CtcLexicon
    hotwords: Hotwords


class BeamMemory(NamedTuple):
    """The arrays of one search. Kernels allocate nothing: they stop when they need more room."""

    counters: RecordArray  # [1]
    prefixes: RecordArray
    candidates: RecordArray
    order: NDArray[np.int32]  # [2, candidates] for sorting
    slots: NDArray[np.int32]  # [4 * candidates] a hash table
    trail: RecordArray
    contexts: NDArray[np.int64]  # [trail, the model's order] after the word that an entry ends


@lean
def mix(hashed: np.uint64, value: int | np.integer) -> np.uint64:
    mixed = (hashed ^ np.uint64(value)) * _HASH_MULTIPLIER
    return mixed ^ mixed >> np.uint64(32)
