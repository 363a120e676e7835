"""Detecting which analyzer made an index's terms."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from beamstar.auditing.analyzers.base import Analyzer
from beamstar.auditing.analyzers.dictionary import commonest_words, make_dictionary
from beamstar.auditing.analyzers.stems import Stems, find_stemmer
from beamstar.auditing.analyzers.subwords import Subwords, find_scheme
from beamstar.auditing.index import Index
from beamstar.auditing.readers.vocabulary import NO_VOCABULARY
from beamstar.auditing.statistics import IndexStatistics
from beamstar.errors import BeamstarError
from beamstar.ngram.model import NgramModel
from beamstar.ngram.text import fold


def choose_analyzer(
    index: Index,
    stats: IndexStatistics,
    lm: NgramModel,
    known_words: Sequence[str],
    extra_words: Sequence[str],
) -> Analyzer:
    """`known_words`, from examples, are tried before the model's, and `extra_words` after."""
    dictionary = partial(make_dictionary, lm, known_words, extra_words)
    if index.hashing:
        from beamstar.auditing.analyzers.hashes import Hashes, is_hashed  # Slow to import.

        tokenize = index.tokenize
        words = dictionary(lambda word: tokenize and tokenize(word) == [word])
        has_settings = index.hashing.longest is not None
        if not has_settings and not is_hashed(
            stats.frequencies, commonest_words(lm), index.hashing.buckets
        ):
            raise BeamstarError(f"{index.name}: {NO_VOCABULARY}")
        if tokenize and not tokenize("a"):
            words = [word for word in words if len(word) > 1]
        return Hashes(index.hashing, stats.has_negatives, words, stats.frequencies)
    entries = Counter(word for row in stats.first for term in row.terms for word in term.split())
    if mark := find_scheme(entries):
        return Subwords(mark, dictionary(bool))
    stemmer = index.stemmer or find_stemmer(lm, [fold(word) for word, _ in entries.most_common()])
    if stemmer in (None, "none"):
        return Analyzer()
    has_apostrophes = any("'" in entry for entry in entries)
    stems = {word for term in stats.frequencies for word in term.split()}
    return Stems(str(stemmer), dictionary(lambda _: has_apostrophes), stems)
