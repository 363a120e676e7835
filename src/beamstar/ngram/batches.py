"""Scoring many sentences, from text to scores with no Python for the usual word."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

import numpy as np

from beamstar.errors import BeamstarError
from beamstar.ngram.columns import Array
from beamstar.ngram.lookup import Lookup
from beamstar.ngram.scanning import NOT_FOUND, Pieces, as_text, read_sentences
from beamstar.ngram.scoring import Scores, score_ids
from beamstar.ngram.store import Contents
from beamstar.ngram.text import TOKENIZERS, encode
from beamstar.ngram.trie import UNKNOWN

BATCH = 512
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
        lines = _join(sentences)
        room = len(lines) // 2 + 2 * len(sentences) + 1
        pieces = Pieces(*(np.empty(room, dtype) for dtype in ("i8", "i8", "i8", "u8")))
        count = read_sentences(table, as_text(lines), traits.tokenizer == "words", pieces)
        ids, starts, stops = (column[:count] for column in pieces[:3])
        sentence_starts = np.append(np.flatnonzero(starts == stops)[::2], count)
        unsettled = np.flatnonzero(ids == NOT_FOUND)
        ids[unsettled] = UNKNOWN
        if traits.folds and len(unsettled):
            spans = map(slice, starts[unsettled].tolist(), stops[unsettled].tolist())
            settled = list(map(self._read_piece, map(lines.__getitem__, spans)))
            ids, places = _splice(ids, unsettled, settled)
            sentence_starts = places[sentence_starts]
        return score_ids(trie, ids, sentence_starts)


def _join(sentences: list[str]) -> bytes:
    """The sentences, one a line."""
    try:
        lines = encode("\n".join([*sentences, ""]))
    except TypeError:
        other = next(type(each).__name__ for each in sentences if not isinstance(each, str))
        raise BeamstarError(f"a sentence must be a str, not a {other}") from None
    if np.count_nonzero(np.frombuffer(lines, np.uint8) == ord("\n")) > len(sentences):
        return _join([sentence.replace("\n", " ") for sentence in sentences])
    return lines


def _splice(ids: Array, places: Array, replacements: list[list[int]]) -> tuple[Array, Array]:
    """`ids` with a list in place of each of `places`; and where each old place now is."""
    lengths = np.ones(len(ids), np.int64)
    lengths[places] = np.fromiter(map(len, replacements), np.int64, len(places))
    ids[places] = NOT_FOUND
    ids = np.repeat(ids, lengths)
    ids[ids == NOT_FOUND] = np.fromiter(chain.from_iterable(replacements), np.int64)
    return ids, np.append(0, np.cumsum(lengths))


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
