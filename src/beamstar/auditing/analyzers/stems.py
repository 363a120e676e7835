"""Stemmed indexes. The search chooses among the model's words that have each stem."""

from collections.abc import Callable, Collection, Iterable, Sequence

import Stemmer

from beamstar._support.options import check_choice
from beamstar.auditing.analyzers.base import Analyzer, caseless, pieces_of
from beamstar.auditing.analyzers.dictionary import MOST_ALTERNATIVES, commonest_words
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import fold

_COMMON = 5_000  # Words of the model whose stems are looked for.
_SAMPLE = 2_000  # The index's commonest words that are examined.


def stem_words(algorithm: str, words: Iterable[str]) -> list[str]:
    return Stemmer.Stemmer(algorithm, 0).stemWords(list(words))  # A stemmer is not thread-safe.


def find_stemmer(lm: NgramModel, words: Sequence[str]) -> str | None:
    """The Snowball algorithm that made an index's words, which are folded and commonest first.

    A stemmed index has stems that are no words, such as "becaus", and lacks the words that a
    stemmer would have changed, such as "because".
    """
    held = set(words[:_SAMPLE])
    if all(lm.word_ids(held)):
        return None
    common, best, most = commonest_words(lm, _COMMON), None, 0
    # English comes first, and so wins a tie with another language's stemmer.
    for algorithm in dict.fromkeys(["english", "porter", *Stemmer.algorithms()]):
        stems = set(stem_words(algorithm, common))
        cut = sorted((held & stems).difference(common))
        signs = int((lm.word_ids(cut) == 0).sum())
        whole = len(held.intersection(common) - stems)
        # A stemmer of another language changes few words, so it explains few of the index's.
        changes = 5 * len(stems.difference(common)) > len(common) // 2
        if changes and signs > 4 * whole and signs - whole > most:
            best, most = algorithm, signs - whole
    return best


class Stems(Analyzer):
    def __init__(self, algorithm: str, dictionary: Sequence[str], entries: Collection[str]) -> None:
        """`dictionary` lists words, the likeliest first."""
        check_choice("stemmer", algorithm, [*Stemmer.algorithms(), "none"])
        self.description = f"its words are stems ({algorithm}), so the model chooses their endings"
        # Libraries differ in their "Porter" stemmer: NLTK's is halfway between these two.
        relatives = {"porter": ["english"], "english": ["porter"]}.get(algorithm, [])
        self._algorithms, wanted = [algorithm, *relatives], set(map(fold, entries))
        self._words: dict[str, tuple[str, ...]] = {}
        self._guesses: dict[str, set[str]] = {}
        for each in self._algorithms:
            found: dict[str, list[str]] = {}
            for word, stem in zip(dictionary, stem_words(each, dictionary), strict=True):
                if stem in wanted and stem not in self._words:
                    found.setdefault(stem, []).append(word)
            self._words |= {stem: tuple(words[:MOST_ALTERNATIVES]) for stem, words in found.items()}

    def alternatives(self, entries: Iterable[str]) -> dict[str, tuple[str, ...]]:
        return {entry: words for entry in entries if (words := self._words.get(fold(entry)))}

    def _forms(self, words: Collection[str]) -> set[str]:
        return set(words).union(*(stem_words(algorithm, words) for algorithm in self._algorithms))

    def expect(self, guesses: Collection[str]) -> None:
        words = list(map(fold, guesses))
        for algorithm in self._algorithms:
            for word, stem in zip(words, stem_words(algorithm, words), strict=True):
                self._guesses.setdefault(caseless(stem), set()).update(pieces_of(word))

    def words_in(self, terms: Collection[str]) -> set[str]:
        stems = super().words_in(terms)
        return stems.union(*(self._guesses.get(stem, ()) for stem in stems))

    def word_test(self, terms: Collection[str]) -> Callable[[str], bool]:
        holds = super().word_test(terms)
        return lambda word: holds(word) or any(map(holds, self._forms([word])))

    def share_explained(self, terms: Collection[str], tokens: Collection[str]) -> tuple[int, int]:
        return super().share_explained(terms, self._forms(list(map(fold, tokens))))
