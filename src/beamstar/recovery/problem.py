"""A bag compiled for search, and the documents that its paths spell."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from beamstar.recovery.graph.automaton import Flags, Integers
from beamstar.recovery.graph.space import Space
from beamstar.recovery.options import Breaks
from beamstar.search.result import Hypothesis, Result

_LONGEST_SENTENCE = 80


class Token(NamedTuple):
    """A token of a recovered document."""

    text: str
    ends_sentence: bool = False
    inserted: bool = False  # a stop word that the index does not hold


class Draft(NamedTuple):
    """A document, spelled out."""

    tokens: list[Token]
    certain: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Ordering(Hypothesis):
    """A recovered document. `log_prob` is the sum of its sentences' scores."""

    sentences: tuple[str, ...] = ()
    inserted: tuple[int, ...] = ()
    """The places in `tokens` of stop words that the index does not hold."""
    certain: tuple[tuple[int, int], ...] = ()
    """Each run `tokens[start:stop]` that every document with this bigram index holds."""

    @classmethod
    def of(cls, draft: Draft, log_prob: float, score: float) -> "Ordering":
        """The hypothesis that `draft` spells."""
        tokens = tuple(token.text for token in draft.tokens)
        lines = "".join(t.text + ("\n" if t.ends_sentence else " ") for t in draft.tokens)
        return cls(
            tokens=tokens,
            text=" ".join(tokens),
            log_prob=log_prob,
            score=score,
            sentences=tuple(lines[:-1].split("\n")) if tokens else (),
            inserted=tuple(place for place, token in enumerate(draft.tokens) if token.inserted),
            certain=draft.certain,
        )

    def to_dict(self) -> dict[str, Any]:
        """The fields, as `--json` prints them."""
        return super().to_dict() | {
            "sentences": list(self.sentences),
            "inserted": list(self.inserted),
            "certain": [list(run) for run in self.certain],
        }


@dataclass(frozen=True, kw_only=True)
class Recovery(Result):
    """The `Result` of a recovery."""

    hypotheses: list[Ordering]  # type: ignore[assignment]
    unknown: tuple[str, ...] = ()
    """The words that the n-gram model does not know."""
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """The fields, as `--json` prints them."""
        return super().to_dict() | {"unknown": list(self.unknown), "notes": list(self.notes)}


@dataclass(frozen=True, kw_only=True)
class RecoveryProblem:
    """What the searches need of one bag, whatever its kind."""

    space: Space
    word: Integers
    """[symbols] The model's id of the word that each symbol scores, or NONE."""
    breaks: Flags
    """[symbols] Whether it also scores a sentence end."""
    spell: Callable[[Integers], Iterator[Draft]]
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
        return end_marks > 1 or length > _LONGEST_SENTENCE
    return breaks == "on"
