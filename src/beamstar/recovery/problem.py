"""A bag compiled for search, and the documents that its paths spell."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from beamstar.recovery.graph.automaton import Booleans, Integers
from beamstar.recovery.graph.space import Space
from beamstar.recovery.options import LONGEST_SENTENCE, Breaks
from beamstar.recovery.result import Recovery as Recovery  # Release 0.1.0 had it here.
from beamstar.recovery.result import SpelledDocument


@dataclass(frozen=True, kw_only=True)
class RecoveryProblem:
    """What the searches need of one bag, whatever its kind."""

    space: Space
    word: Integers
    """[symbols] The model's id of the word that each symbol scores, or NONE."""
    breaks: Booleans
    """[symbols] Whether it also scores a sentence end."""
    spell: Callable[[Integers], Iterator[SpelledDocument]]
    """The documents of a path, which differ in tokens that the model cannot tell apart."""
    texts: list[str]
    """[labels] A token that each stands for; the only one, for a neural search."""
    breaks_first: bool = False
    """Whether a symbol's sentence end comes before its word."""
    unknown: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)


def is_document(breaks: Breaks, length: int, end_marks: int) -> bool:
    """Whether to look for sentence breaks in a bag."""
    if breaks == "auto":
        return end_marks > 1 or length > LONGEST_SENTENCE
    return breaks == "on"
