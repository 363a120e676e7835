"""Recognising a document's own text where a file keeps it beside the index."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from beamstar.auditing.analyzers.base import pieces_of
from beamstar.auditing.analyzers.stems import stem_words
from beamstar.auditing.readers.passages import is_sentence


def _stems(text: str) -> set[str]:
    return set(stem_words("english", pieces_of(text)))


class DocumentCopies:
    """`documents` gives each one's words. They are read when the first sentence is met."""

    def __init__(self, documents: Iterable[Sequence[str]]) -> None:
        self._documents = documents

    @cached_property
    def _by_longest_stem(self) -> dict[str, list[set[str]]]:
        found = defaultdict(list)
        for words in self._documents:
            if len(stems := _stems(" ".join(words))) > 1:  # One word has no order.
                found[max(stems, key=len)].append(stems)
        return found

    def is_in(self, text: str) -> bool:
        """Whether `text` is a sentence that has every word of a document."""
        stems = _stems(text) if is_sentence(text) else set()
        return any(each <= stems for stem in stems for each in self._by_longest_stem.get(stem, ()))
