"""Indexes from scikit-learn's `HashingVectorizer`, undone by hashing a dictionary.

A column is `abs(murmurhash3(word)) % buckets`, and by default its value takes the hash's sign. So
"#7" and "#-7" are two entries, and each stands for the dictionary's words that land there. An
n-gram is found by hashing each pair of a document's possible words.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import product

from sklearn.utils import murmurhash3_32

from beamstar.auditing.analyzers.base import PIECE, Analyzer, caseless
from beamstar.auditing.analyzers.dictionary import MOST_ALTERNATIVES
from beamstar.auditing.index import Hashing
from beamstar.recovery.evidence.facts import Evidence

_NUMBERS = 10_000  # The numbers below this are hashed too.
_COMMONEST_COLUMNS = 200  # The commonest columns, in which the commonest words should land.
_MOST_WORDS = 400  # The most words of a document whose pairs are hashed.
_COMMON_NGRAMS = {2: ("of the", "in the", "to the", "on the"), 3: ("one of the", "as well as")}


def _hash(text: str) -> int:
    return murmurhash3_32(text.encode(errors="replace"))


def _column(text: str, buckets: int) -> str:
    return f"#{abs(_hash(text)) % buckets}"


def is_hashed(frequencies: Counter[str], dictionary: Sequence[str], buckets: int) -> bool:
    """Whether common words hash to the commonest columns, 4 standard deviations above chance."""
    words = dictionary[: buckets // 20][:3_000]
    landed = {_column(word, buckets) for word in words}
    commonest = [column for column, _ in frequencies.most_common(_COMMONEST_COLUMNS)]
    expected = len(commonest) * len(landed) / buckets
    return len(landed.intersection(commonest)) > expected + 4 * expected**0.5 + 2


class Hashes(Analyzer):
    description = "its columns are hashes, which were turned back into words with a dictionary"
    understates = (
        "a hashed word outside the dictionary, such as a rare name or a long number, is shown as "
        "#column; anyone who guesses it can confirm the guess, and --dictionary adds words to try"
    )

    def __init__(
        self, hashing: Hashing, is_signed: bool, dictionary: Sequence[str], used: Counter[str]
    ) -> None:
        """`used` counts the documents of each column."""
        self._buckets, self._is_signed = hashing.buckets, is_signed
        self._shortest, self.longest = hashing.shortest, hashing.longest or 1
        # A used column is evidence of its n-gram only if most columns are empty.
        is_sparse = 20 * len(used) < hashing.buckets

        def is_used(text: str) -> bool:
            count = used[_column(text, self._buckets)]
            return count > 0 if is_sparse else count > 3 * used.total() / len(used)

        for size, ngrams in _COMMON_NGRAMS.items() if hashing.longest is None else ():
            self.longest = size if 2 * sum(map(is_used, ngrams)) >= len(ngrams) else self.longest
        is_cased = is_used("The") if hashing.lowercase is None else not hashing.lowercase
        forms = [*dictionary, *map(str.capitalize, dictionary if is_cased else ())]
        found: dict[str, list[str]] = {}
        for word in dict.fromkeys([*forms, *map(str, range(_NUMBERS))]):
            if (entry := self.entry(word)).replace("-", "") in used:
                found.setdefault(entry, []).append(word)
        self._words = {entry: tuple(words[:MOST_ALTERNATIVES]) for entry, words in found.items()}
        if self._shortest > 1:
            self.understates = (
                "only n-grams were hashed, and the audit tries a dictionary of single words; a "
                "recipient who hashes likely n-grams reads far more"
            )

    def entry(self, text: str) -> str:
        value = _hash(text)
        return f"#{'-' * (self._is_signed and value < 0)}{abs(value) % self._buckets}"

    def evidence(self, counts: Mapping[str, int], has_ngrams: bool) -> Evidence:
        if self.longest == 1:
            return Evidence(words=counts)
        possible = [(word, entry) for entry in counts for word in self._words.get(entry, ())[:2]]
        entry_of, found = dict(possible[:_MOST_WORDS]), dict[tuple[str, ...], str]()
        ngrams: list[tuple[str, ...]] = [(word,) for word in entry_of]
        for _ in range(self.longest - 1):
            longer = ((*ngram, word) for ngram, word in product(ngrams, entry_of))
            held = {n: entry for n in longer if (entry := self.entry(" ".join(n))) in counts}
            ngrams, found = list(held)[: 4 * _MOST_WORDS], found | held
        joined = {entry_of[word] for ngram in found for word in ngram}
        rest = [entry for entry in counts if entry in joined or entry not in found.values()]
        # An unknown word leaves its own hash, and one for each n-gram that it stands in.
        unknown = [entry for entry in rest if entry not in self._words]
        kept = {*unknown[:: self.longest * (self.longest + 1) // 2], *self._words.keys() & rest}
        return Evidence(
            words={entry: counts[entry] for entry in rest if entry in kept},
            ngrams={tuple(map(entry_of.__getitem__, n)): counts[e] for n, e in found.items()},
        )

    def alternatives(self, entries: Iterable[str]) -> dict[str, tuple[str, ...]]:
        return {entry: self._words[entry] for entry in entries if entry in self._words}

    def _entries(self, word: str) -> set[str]:
        return set(map(self.entry, {word, word.lower(), word.capitalize(), word.upper()}))

    def word_test(self, terms: Collection[str]) -> Callable[[str], bool]:
        held = set(terms)
        return lambda word: not held.isdisjoint(self._entries(word))

    def confirms(self, terms: Collection[str], tokens: Sequence[str]) -> set[str]:
        size, held = self._shortest, set(terms)
        starts = range(len(tokens) - size + 1 if size > 1 else 0)
        ngrams = (" ".join(tokens[start : start + size]) for start in starts)
        shown = (ngram for ngram in ngrams if not held.isdisjoint(self._entries(ngram)))
        return set(PIECE.findall(caseless(" ".join(shown))))

    def share_explained(self, terms: Collection[str], tokens: Collection[str]) -> tuple[int, int]:
        words = [token.lower() for token in tokens]
        ngrams = (" ".join(words[at : at + self._shortest]) for at in range(len(words)))
        given = set(map(self.entry, [*tokens, *ngrams]))
        columns = {term.replace("-", "") for term in terms}
        explained = columns.intersection(entry.replace("-", "") for entry in given)
        return len(explained), len(columns) // (2 * (self.longest - self._shortest) + 1)
