"""Words and segments, with their times."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self


@dataclass(frozen=True)
class Word:
    """A word, and when it was said."""

    start: float
    """In seconds from the start of the audio."""
    end: float
    """In seconds, and never after the next word's start."""
    text: str
    """With its punctuation."""
    probability: float
    """The model's probability of the word, given the audio and the words before it."""
    spaced: bool = True
    """Whether a space stands before it. In Chinese or Thai, few words have one."""
    spoken: bool = True
    """False for a word that `align` did not find in the audio. It takes no time."""

    def to_dict(self) -> dict[str, object]:
        """The fields, as `--json` prints them."""
        record = {name: getattr(self, name) for name in ("start", "end", "text", "probability")}
        return record if self.spoken else record | {"spoken": False}


def text_of(words: Iterable[Word]) -> str:
    return "".join(" " * word.spaced + word.text for word in words).lstrip(" ")


class _TimedText(NamedTuple):
    start: float
    end: float
    text: str


class Segment(_TimedText):
    """A sentence or a phrase, and when it was said. It unpacks as `start, end, text`.

    Attributes:
        start: In seconds from the start of the audio.
        end: In seconds, and never after the next segment's start.
        text: With no space at either end.
        words: Its words, with their times.
        language: The code of the language that was spoken, if the model tells it.
    """

    words: Sequence[Word] = ()
    language: str | None = None

    @classmethod
    def of(cls, words: Sequence[Word], language: str | None = None) -> Self:
        """The segment that some words make."""
        segment = cls(words[0].start, words[-1].end, text_of(words))
        segment.words, segment.language = tuple(words), language
        return segment

    def to_dict(self) -> dict[str, object]:
        """The fields, as `--json` prints them."""
        words = [word.to_dict() for word in self.words]
        return {**self._asdict(), "language": self.language, "words": words}
