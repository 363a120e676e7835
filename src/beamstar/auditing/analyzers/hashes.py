"""Indexes from scikit-learn's `HashingVectorizer`, undone by hashing a dictionary.

A column is `abs(murmurhash3(word)) % buckets`, and by default its value takes the hash's sign. So
"#7" and "#-7" are two entries, and each stands for the dictionary's words that land there. An
n-gram is found by hashing each pair of a document's possible words.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, product

from sklearn.utils import murmurhash3_32

from beamstar.auditing.analyzers.base import Analyzer, pieces_of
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
    has_hashes = True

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
        self._is_cased, self._guesses = is_cased, dict[str, set[str]]()
        named = {entry.replace("-", "") for entry in found}
        self.names_every_column = named >= used.keys() and 2 * len(forms) < hashing.buckets
        """Whether each column matches a word, and not merely because most columns would."""
        if self._shortest > 1:
            self.names_every_column = False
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

    def expect(self, guesses: Collection[str]) -> None:
        for guess in guesses:
            forms = [guess, guess.capitalize(), guess.upper()] if self._is_cased else []
            for form in (guess.lower(), *forms):
                column = _column(form, self._buckets)
                self._guesses.setdefault(column, set()).update(pieces_of(guess))

    def words_in(self, terms: Collection[str]) -> set[str]:
        """A guess counts whatever the sign, which another word of the column can overturn."""
        numbers = {word for term in terms for word in self._words.get(term, ()) if word.isdigit()}
        return numbers.union(*(self._guesses.get(term.replace("-", ""), ()) for term in terms))

    def _ngrams(self, tokens: Sequence[str], sizes: Iterable[int]) -> Iterator[str]:
        for size in sizes:
            yield from (" ".join(tokens[at : at + size]) for at in range(len(tokens) - size + 1))

    def confirms(self, terms: Collection[str], tokens: Sequence[str]) -> set[str]:
        held, ngrams = set(terms), self._ngrams(tokens, [self._shortest])
        return set(pieces_of(" ".join(n for n in ngrams if not held.isdisjoint(self._entries(n)))))

    def is_made_from(self, columns: Collection[str], tokens: Sequence[str]) -> bool:
        """Whether these tokens account for every one of a row's columns."""
        left, sizes = set(columns), range(self._shortest, self.longest + 1)
        for words in ([token.lower() for token in tokens], tokens):
            kept = [word for word in words if _column(word, self._buckets) in columns]
            for ngram in chain(self._ngrams(words, sizes), self._ngrams(kept, sizes[1:])):
                left.discard(_column(ngram, self._buckets))
            if not left:
                return True
        return False

    def share_explained(self, terms: Collection[str], tokens: Collection[str]) -> tuple[int, int]:
        words = [token.lower() for token in tokens]
        ngrams = (" ".join(words[at : at + self._shortest]) for at in range(len(words)))
        given = set(map(self.entry, [*tokens, *ngrams]))
        columns = {term.replace("-", "") for term in terms}
        explained = columns.intersection(entry.replace("-", "") for entry in given)
        return len(explained), len(columns) // (2 * (self.longest - self._shortest) + 1)
