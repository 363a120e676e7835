"""The lists of words that indexes leave out."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from beamstar._support.stop_words import ENGLISH_STOP_WORDS
from beamstar.errors import BeamstarError
from beamstar.io.formats import BY_NAME, FileOptions
from beamstar.io.lists import read_word_list
from beamstar.ngram.text import fold

MAX_STOP_WORDS = 2_000


@dataclass(frozen=True)
class StopWords:
    """A list of folded words, sorted."""

    words: tuple[str, ...]
    built_in: bool
    """Whether to leave out the words that the model lacks, except for the user's `own`."""
    own: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)


def load_stop_words(
    source: str | os.PathLike[str] | Iterable[str], options: FileOptions = BY_NAME
) -> StopWords:
    """A list by name, from a file, or as given. Join several names or files with `+`."""
    if isinstance(source, StopWords):
        return source
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        names = [name] if os.path.isfile(name) else name.split("+")
        lists = {part: _built_in(part) for part in names}
        built_in = {word for listed in lists.values() for word in listed or ()}
        words = [
            word for part, listed in lists.items() if not listed for word in _read(part, options)
        ]
    else:
        words, built_in = list(source), set()
    for word in words:
        if not isinstance(word, str) or len(word.split()) != 1:
            raise BeamstarError(f"the stop word {word!r} is not one word")
    own = {fold(word.strip()) for word in words}
    folded = sorted(own | built_in)
    if len(folded) > MAX_STOP_WORDS:
        raise BeamstarError(
            f"there are {len(folded):,} stop words, and the limit is {MAX_STOP_WORDS:,}"
        )
    return StopWords(tuple(folded), bool(built_in), tuple(sorted(own)))


def _built_in(name: str) -> list[str] | None:
    if name == "sklearn":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS as SCIKIT_WORDS

        return list(SCIKIT_WORDS)
    return {"english": sorted(ENGLISH_STOP_WORDS), "one-letter": ["a", "i"]}.get(name)


def _read(path: str, options: FileOptions) -> list[str]:
    if not os.path.exists(path):
        raise BeamstarError(
            f"{path}: no such file; the built-in stop lists are english, sklearn and one-letter"
        )
    if not (words := read_word_list(path, options)):
        raise BeamstarError(f"{path}: this stop list holds no words")
    return words
