"""A bag compiled for search, and the documents that its paths spell."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from beamstar.ngram.model import NgramModel
from beamstar.ngram.trie import END
from beamstar.recovery.graph.automaton import Booleans, Float64s, Integers
from beamstar.recovery.graph.space import Space
from beamstar.recovery.options import (
    LONGEST_NGRAM_SENTENCE,
    LONGEST_SENTENCE,
    SHORT_SENTENCES,
    RecoveryOptions,
)
from beamstar.recovery.result import Ordering as Ordering  # Pickles of 0.1.0 look for both here.
from beamstar.recovery.result import Recovery as Recovery
from beamstar.recovery.result import SpelledDocument


class PathSpelling(Protocol):
    """Gives the documents of a path, which differ in tokens that the model cannot tell apart."""

    def __call__(
        self, path: Integers, pauses: Mapping[int, str] | None = None
    ) -> Iterator[SpelledDocument]: ...


@dataclass(frozen=True, kw_only=True)
class RecoveryProblem:
    """What the searches need of one bag, whatever its kind."""

    space: Space
    word: Integers
    """[symbols] The model's id of the word that each symbol scores, or NONE."""
    breaks: Booleans
    """[symbols] Whether it also scores a sentence end."""
    spell: PathSpelling
    texts: list[str]
    """[labels] A token that each stands for; the only one, for a neural search."""
    breaks_first: bool = False
    """Whether a symbol's sentence end comes before its word."""
    best_as_clitic: Float64s | float = -math.inf
    """[symbols] The highest weight of each where it completes a contraction."""
    unknown: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)


def is_document(lm: NgramModel, options: RecoveryOptions, length: int, end_marks: int) -> bool:
    """Whether to look for sentence breaks in a bag."""
    if options.breaks == "auto":
        is_terse = lm.trie.log_prob[END] > -math.log(SHORT_SENTENCES)
        longest = (
            LONGEST_NGRAM_SENTENCE if options.neural is None and not is_terse else LONGEST_SENTENCE
        )
        return end_marks > 1 or length > longest
    return options.breaks == "on"
