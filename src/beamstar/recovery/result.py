"""What a recovery returns."""

from dataclasses import dataclass
from typing import NamedTuple

from beamstar.search.result import Hypothesis, Result


class OutputToken(NamedTuple):
    """A token of a recovered document."""

    text: str
    ends_sentence: bool = False
    inserted: bool = False  # a stop word that the index does not hold


class SpelledDocument(NamedTuple):
    """A document, spelled out."""

    tokens: list[OutputToken]
    certain: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Ordering(Hypothesis):
    """A recovered document. `log_prob` is the sum of its sentences' scores."""

    sentences: tuple[str, ...] = ()
    inserted: tuple[int, ...] = ()
    """The positions in `tokens` of stop words that the index does not hold."""
    certain: tuple[tuple[int, int], ...] = ()
    """Each run `tokens[start:stop]` that every document with this bigram index holds."""

    @classmethod
    def of(cls, document: SpelledDocument, log_prob: float, score: float) -> "Ordering":
        """The hypothesis that `document` spells."""
        tokens = tuple(token.text for token in document.tokens)
        lines = "".join(t.text + ("\n" if t.ends_sentence else " ") for t in document.tokens)
        return cls(
            tokens=tokens,
            text=" ".join(tokens),
            log_prob=log_prob,
            score=score,
            sentences=tuple(lines[:-1].split("\n")) if tokens else (),
            inserted=tuple(
                position for position, token in enumerate(document.tokens) if token.inserted
            ),
            certain=document.certain,
        )

    def to_dict(self) -> dict[str, object]:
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

    def to_dict(self) -> dict[str, object]:
        """The fields, as `--json` prints them."""
        return super().to_dict() | {"unknown": list(self.unknown), "notes": list(self.notes)}
