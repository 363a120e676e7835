"""Scoring many sentences, from text to scores with no Python for the usual word."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice

from beamstar.errors import BeamstarError
from beamstar.ngram.arrays import Ints
from beamstar.ngram.formats.store import Contents
from beamstar.ngram.query.lookup import WordLookup
from beamstar.ngram.query.scores import ScoredBatch
from beamstar.ngram.text import TOKENIZERS, encode
from beamstar.ngram.word_ids import read_ids

BATCH = 1024
"""Sentences that are scored at once."""


def in_batches(sentences: Iterable[str]) -> Iterator[list[str]]:
    sentences = iter(sentences)
    while batch := list(islice(sentences, BATCH)):
        yield batch


class BatchScorer:
    """A kernel looks up each space-separated piece as it is spelled. `lookup` handles the rest."""

    def __init__(
        self, contents: Contents, lookup: WordLookup, score: Callable[[Ints, Ints], ScoredBatch]
    ) -> None:
        tokenize = TOKENIZERS[contents.traits.tokenizer]
        self._contents, self._score = contents, score
        self._read_piece = lru_cache(2**17)(
            lambda piece: lookup.scored(tokenize(piece.decode("utf-8", "surrogatepass")))
        )

    def __call__(self, sentences: list[str]) -> ScoredBatch:
        traits, table, _ = self._contents
        resolve = self._read_piece if traits.folds else None
        ids, starts = read_ids(table, _join(sentences), traits.tokenizer == "words", resolve)
        if len(starts) > len(sentences) + 1:  # A line end within a sentence is only a space.
            return self([sentence.replace("\n", " ") for sentence in sentences])
        return self._score(ids, starts)


def _join(sentences: list[str]) -> bytes:
    """The sentences, one a line."""
    try:
        return encode("\n".join([*sentences, ""]))
    except TypeError:
        other = next(type(each).__name__ for each in sentences if not isinstance(each, str))
        raise BeamstarError(f"a sentence must be a str, not a {other}") from None
