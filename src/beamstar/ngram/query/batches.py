"""Scoring many sentences, from text to scores with no Python for the usual word."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from beamstar.errors import BeamstarError
from beamstar.ngram.formats.store import Contents
from beamstar.ngram.query.lookup import Lookup
from beamstar.ngram.query.scoring import Scores, score_ids
from beamstar.ngram.text import TOKENIZERS, encode
from beamstar.ngram.trie import UNKNOWN
from beamstar.ngram.word_ids import read_ids

BATCH = 1024
"""Sentences that are scored at once."""


def in_batches(sentences: Iterable[str]) -> Iterator[list[str]]:
    sentences = iter(sentences)
    while batch := list(islice(sentences, BATCH)):
        yield batch


class BatchScorer:
    """A kernel finds the pieces between spaces that are words as they stand; `lookup`, the rest."""

    def __init__(self, contents: Contents, lookup: Lookup) -> None:
        tokenize = TOKENIZERS[contents.traits.tokenizer]
        self._contents = contents
        self._read_piece = lru_cache(2**17)(
            lambda piece: lookup.scored(tokenize(piece.decode("utf-8", "surrogatepass")))
        )

    def __call__(self, sentences: list[str]) -> Scores:
        traits, table, trie = self._contents
        settle = self._read_piece if traits.folds else None
        ids, starts = read_ids(table, _join(sentences), traits.tokenizer == "words", settle)
        if len(starts) > len(sentences) + 1:  # A line end within a sentence is only a space.
            return self([sentence.replace("\n", " ") for sentence in sentences])
        return score_ids(trie, ids, starts)


def _join(sentences: list[str]) -> bytes:
    """The sentences, one a line."""
    try:
        return encode("\n".join([*sentences, ""]))
    except TypeError:
        other = next(type(each).__name__ for each in sentences if not isinstance(each, str))
        raise BeamstarError(f"a sentence must be a str, not a {other}") from None


def perplexity(log_prob: float, tokens: int) -> float:
    return math.exp(min(-log_prob / tokens, 700))


@dataclass
class Totals:
    """Sums over the sentences that have a word. Their `</s>` counts as a token."""

    log_prob: float = 0.0
    tokens: int = 0
    unknown: int = 0
    unknown_log_prob: float = 0.0

    def add(self, scores: Scores) -> None:
        lengths = scores.tokens()
        is_unknown = scores.ids == UNKNOWN
        self.log_prob += float(scores.totals()[lengths > 1].sum())
        self.tokens += int(lengths[lengths > 1].sum())
        self.unknown += int(is_unknown.sum())
        self.unknown_log_prob += float(scores.log_probs[is_unknown].sum())

    def perplexity(self, with_unknown: bool = True) -> float:
        if not self.tokens:
            raise BeamstarError("perplexity needs a sentence with a word")
        if with_unknown:
            return perplexity(self.log_prob, self.tokens)
        return perplexity(self.log_prob - self.unknown_log_prob, self.tokens - self.unknown)
