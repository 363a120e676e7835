"""What a recovery returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from beamstar.recovery.writing import write_plainly
from beamstar.search.result import Hypothesis, Result


class OutputToken(NamedTuple):
    """A token of a recovered document."""

    text: str
    ends_sentence: bool = False
    inserted: bool = False  # a stop word that the index does not hold
    joins_next: bool = False  # whether the index or the known text says that the next one follows
    is_arbitrary: bool = False
    written: str = ""  # how the model read it, if not as `text`
    position: int = -1  # of its symbol in the path; -1 for a mark that no model scores

    @property
    def is_scored(self) -> bool:
        """Whether a symbol stands for it."""
        return self.position >= 0


class SpelledDocument(NamedTuple):
    """A document, spelled out."""

    tokens: list[OutputToken]
    certain: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Ordering(Hypothesis):
    """A recovered document. `log_prob` is the sum of its sentences' scores."""

    sentences: tuple[str, ...] = ()
    """`text`, cut into sentences."""
    written: str = ""
    """The text with capitals and punctuation: those that the neural model chose, or without one,
    a capital and a full stop for each sentence."""
    confidence: Sequence[float] = field(default=(), compare=False, repr=False)
    """For each two adjacent tokens, the probability that they are adjacent in the original."""
    inserted: tuple[int, ...] = ()
    """The positions in `tokens` of stop words that the index does not hold."""
    certain: tuple[tuple[int, int], ...] = ()
    """Each run `tokens[start:stop]` that every document with this bigram index holds."""
    known_joints: tuple[int, ...] = ()
    """Each `i` where a bigram index or the known text puts `tokens[i + 1]` after `tokens[i]`."""
    arbitrary: tuple[int, ...] = ()
    """The positions of words that the model cannot tell apart, so that their order among
    themselves means nothing."""

    @classmethod
    def of(cls, document: SpelledDocument, log_prob: float, score: float) -> "Ordering":
        """The hypothesis that `document` spells."""
        spelled, sentences, words = document.tokens, [], []
        for token in spelled:
            words.append(token)
            if token.ends_sentence:
                sentences.append(words)
                words = []
        sentences += [words] if words else []
        tokens = tuple(token.text for token in spelled)
        return cls(
            tokens=tokens,
            text=" ".join(tokens),
            log_prob=log_prob,
            score=score,
            sentences=tuple(" ".join(token.text for token in words) for words in sentences),
            written=write_plainly([[t.written or t.text for t in words] for words in sentences]),
            inserted=tuple(at for at, token in enumerate(spelled) if token.inserted),
            certain=document.certain,
            known_joints=tuple(at for at, token in enumerate(spelled) if token.joins_next),
            arbitrary=tuple(at for at, token in enumerate(spelled) if token.is_arbitrary),
        )

    def to_dict(self) -> dict[str, object]:
        """The fields, as `--json` prints them."""
        return super().to_dict() | {
            "sentences": list(self.sentences),
            "written": self.written,
            "confidence": list(self.confidence),
            "inserted": list(self.inserted),
            "certain": [list(run) for run in self.certain],
            "arbitrary": list(self.arbitrary),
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
