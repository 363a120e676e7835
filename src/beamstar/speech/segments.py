"""From timed words to segments: sentences, or phrases where no sentence ends."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from beamstar.ngram.train.sentences import break_sentences
from beamstar.speech.timed_text import Segment, Word, text_of

LONG_PAUSE = 1.0
"""Seconds between two words that end a segment, and a cue."""
_LONGEST = 15.0


def ends_sentence(word: Word, following: Word) -> bool:
    if word.text[-1].isalnum():
        return False
    broken = break_sentences(text_of([word, following]))
    return broken.startswith(f"{word.text}\n") and not following.text[0].islower()


def segments_of(words: Sequence[Word], language: str | None) -> Iterator[Segment]:
    """Every word, in order."""
    cuts = [
        at
        for at, (word, following) in enumerate(pairwise(words), 1)
        if following.start - word.end >= LONG_PAUSE or ends_sentence(word, following)
    ]
    for start, stop in pairwise([0, *cuts, len(words)] if words else []):
        yield from (Segment.of(part, language) for part in _short_parts(words[start:stop]))


def _short_parts(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """A long run is cut in its middle half, at a mark or the longest pause."""
    if len(words) < 4 or words[-1].end - words[0].start <= _LONGEST:
        yield words
        return
    cut = max(
        range(len(words) // 4, len(words) * 3 // 4 + 1),
        key=lambda at: (not words[at - 1].text[-1].isalnum(), words[at].start - words[at - 1].end),
    )
    yield from _short_parts(words[:cut])
    yield from _short_parts(words[cut:])
