"""The n-gram model that users hold."""

import io
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamstar._support.files import FilePath, write_atomically
from beamstar._support.progress import Progress, no_progress
from beamstar.errors import BeamstarError
from beamstar.ngram.formats import dispatch, store
from beamstar.ngram.query.lookup import SKIPPED, Lookup
from beamstar.ngram.query.next_word import NextWord
from beamstar.ngram.text import MARKERS, TOKENIZERS, encode, tokenizer_named
from beamstar.ngram.trie import END, START, UNKNOWN
from beamstar.ngram.vocabulary import Vocabulary
from beamstar.search.scorer import Scorer, State

if TYPE_CHECKING:
    from beamstar.ngram.query.batches import BatchScorer
    from beamstar.ngram.query.scoring import Scores


class WordScore(NamedTuple):
    word: str  # As it was typed.
    log_prob: float
    order: int  # The length of the n-gram that gave the score.
    unknown: bool


def check_many(items: Iterable[str], what: str) -> Iterable[str]:
    """Refuse one string, which would pass as its letters."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise BeamstarError(
            f"give an iterable of {what}, such as a list or an open file, not a "
            f"{type(items).__name__}"
        )
    return items


class NgramModel(Scorer):
    """A backoff n-gram model of any order. It never changes, so threads can share it.

    Scores are natural logarithms. As a `Scorer`, it continues a text to the end of its sentence.
    """

    end_ids = (END,)

    def __init__(self, contents: store.Contents) -> None:
        self.contents = contents
        self.trie = contents.trie
        self.order = len(contents.trie.level_start) - 1
        self.vocabulary = Vocabulary(contents.table)
        self.smoothing = contents.traits.smoothing
        self.tokenizer = contents.traits.tokenizer
        self.casing = contents.traits.casing
        self.knows_punctuation = contents.traits.knows_punctuation
        self.total_count = contents.traits.total_count
        is_stupid = self.smoothing == "stupid-backoff"
        self.factor = round(math.exp(self.trie.log_factor), 12) if is_stupid else None
        self._lookup = Lookup(contents.traits, self.vocabulary)
        self._next_word = NextWord(self.trie)

    @classmethod
    def train(
        cls,
        lines: Iterable[str],
        order: int = 5,
        smoothing: str = "stupid-backoff",
        tokenizer: str = "words",
        *,
        output: FilePath | None = None,
        progress: Progress = no_progress,
        **options: Any,
    ) -> Self:
        """Train on any iterable of lines, which is read once.

        `options` are `lowercase`, `factor`, `prune`, `max_vocabulary`, `memory` and `jobs`.
        With `output`, the model is written straight to that file.
        """
        from beamstar.ngram.train.options import TrainingOptions
        from beamstar.ngram.train.training import train

        settings = TrainingOptions(order, smoothing, tokenizer, **options)
        return cls(train(check_many(lines, "lines"), settings, output, progress))

    @classmethod
    def load(
        cls, path: FilePath, *, verify: bool | None = None, progress: Progress = no_progress
    ) -> Self:
        """Open a model: ours, ARPA or Sphinx, plain or compressed, or a folder of Web 1T counts.

        Our own files are checked against their checksum up to 1 GiB, or as `verify` says.
        """
        if os.path.isdir(path):
            return cls.from_web1t(path, progress=progress)
        return cls(dispatch.read_model(path, verify, progress))

    @classmethod
    def from_web1t(
        cls,
        folder: FilePath,
        keep_words: Iterable[str] | None = None,
        *,
        factor: float = 0.4,
        progress: Progress = no_progress,
    ) -> Self:
        """A stupid-backoff model of Web 1T counts, or of those that are made of `keep_words`."""
        from beamstar.ngram.formats.web1t import read_web1t

        kept = None if keep_words is None else check_many(keep_words, "words")
        return cls(read_web1t(Path(folder), kept, factor, progress))

    def save(
        self, path: FilePath, *, format: str | None = None, progress: Progress = no_progress
    ) -> None:
        """Write the model: as ARPA if the name ends in `.arpa`, and else in our own format.

        A further `.gz`, `.bz2` or `.xz` compresses it. `format` is `arpa` or `beamstar`.
        """
        format = dispatch.choose_format(path, format)
        with write_atomically(path) as stream:
            dispatch.write_model(stream, path, format, self.contents, progress)

    def restrict(self, words: Iterable[str]) -> Self:
        """A model of only these words, in which text made of them scores as it does here."""
        from beamstar.ngram.restriction import restrict

        return type(self)(
            restrict(self.contents, self.encode(" ".join(check_many(words, "words"))))
        )

    def with_tokenizer(self, tokenizer: str) -> Self:
        """The same n-grams, for text that is split and looked up another way."""
        tokenizer_named(tokenizer)
        traits = self.contents.traits
        if tokenizer != traits.tokenizer:
            traits = replace(traits, tokenizer=tokenizer, folds=tokenizer == "words")
        return type(self)(self.contents._replace(traits=traits))

    @property
    def ngram_counts(self) -> list[int]:
        """The number of unigrams, of bigrams, and so on."""
        return np.diff(self.trie.level_start).tolist()

    def tokenize(self, text: str) -> list[str]:
        """The tokens of `text`, as they are spelled there."""
        if not isinstance(text, str):
            raise BeamstarError(f"an n-gram model reads a str, not a {type(text).__name__}")
        return TOKENIZERS[self.tokenizer](text)

    def word_ids(self, tokens: Iterable[str]) -> NDArray[np.int64]:
        """Each token's id: 0 if it is unknown, and -1 if scoring passes over it."""
        return np.fromiter(map(self._lookup.__getitem__, tokens), np.int64)

    def score(self, text: str) -> float:
        """The log-probability of `text` as one sentence, with both sentence markers."""
        return float(self._score_ids(self.encode(text)).totals()[0])

    def score_batch(self, sentences: Iterable[str]) -> NDArray[np.float64]:
        """`score` of each sentence, many times sooner."""
        return np.concatenate([[], *(scores.totals() for scores in self.scan(sentences))])

    def word_scores(self, text: str) -> list[WordScore]:
        """The terms of `score`: one for each token that counts, and the last for `</s>`."""
        tokens = [token for token in self.tokenize(text) if self._lookup[token] != SKIPPED]
        ids, _, log_probs, orders = self._score_ids(self.encode(text))
        columns = (column[1:].tolist() for column in (log_probs, orders, ids == UNKNOWN))
        return list(map(WordScore, [*tokens, MARKERS[END]], *columns))

    def perplexity(self, sentences: Iterable[str], *, with_unknown: bool = True) -> float:
        """The perplexity of the words and each `</s>`. Sentences with no word are left out."""
        from beamstar.ngram.query.batches import Totals

        totals = Totals()
        for scores in self.scan(sentences):
            totals.add(scores)
        return totals.perplexity(with_unknown)

    def scan(self, sentences: Iterable[str]) -> Iterator["Scores"]:
        """Every word's id, score and matched order, in arrays, a batch of sentences at a time."""
        from beamstar.ngram.query.batches import in_batches

        return map(self._score_sentences, in_batches(check_many(sentences, "sentences")))

    @cached_property
    def _score_sentences(self) -> "BatchScorer":
        from beamstar.ngram.query.batches import BatchScorer

        return BatchScorer(self.contents, self._lookup)

    def _score_ids(self, words: list[int]) -> "Scores":
        from beamstar.ngram.query.scoring import score_ids

        return score_ids(self.trie, np.array([START, *words, END]), np.array([0, len(words) + 2]))

    def next_log_probs(self, text: str = "") -> NDArray[np.float64]:
        """The score of each word, by id, after a sentence that starts with `text`."""
        row = np.empty(len(self.vocabulary))
        self._next_word.fill(self.start([text])[0], row)
        row[START] = -np.inf
        return row

    # The Scorer protocol. A state is the tuple of the last `order - 1` word ids.

    def start(self, inputs: Sequence[Any]) -> list[State]:
        return [self._history((START, *self.encode(text))) for text in inputs]

    def advance(self, states: Sequence[State], tokens: Sequence[int]) -> list[State]:
        return [self._history((*s, int(token))) for s, token in zip(states, tokens, strict=True)]

    def log_probs(self, states: Sequence[State]) -> NDArray[np.float64]:
        rows = np.empty((len(states), len(self.vocabulary)))
        for history, row in zip(states, rows, strict=True):
            self._next_word.fill(history, row)
        rows[:, [UNKNOWN, START]] = -np.inf
        return rows

    @cached_property
    def max_log_prob(self) -> float:  # type: ignore[override]
        return self._next_word.highest_score()

    def text(self, tokens: Sequence[int]) -> str:
        return " ".join(self.vocabulary[token] for token in tokens if token != END)

    def encode(self, text: str) -> list[int]:
        return self._lookup.scored(self.tokenize(text))

    def pieces(self) -> Sequence[bytes]:
        words = self.vocabulary[len(MARKERS) :]
        return [b""] * len(MARKERS) + [encode(f" {word}") for word in words]

    def _history(self, words: tuple[int, ...]) -> tuple[int, ...]:
        return words[max(0, len(words) - self.order + 1) :]

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process gets the bytes of the model's file."""
        stream = io.BytesIO()
        store.write(stream, store.draft_of(self.contents))
        return _from_bytes, (stream.getvalue(),)

    def __repr__(self) -> str:
        return (
            f"<NgramModel: order {self.order}, {self.smoothing}, {len(self.vocabulary):,} words, "
            f"{len(self.trie.word):,} n-grams>"
        )


def _from_bytes(data: bytes) -> NgramModel:
    return NgramModel(store.read(memoryview(data), "the model"))
