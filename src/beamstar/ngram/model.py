"""The n-gram model that users hold."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.files import Source, write_atomically
from beamstar.ngram import store
from beamstar.ngram.formats import read_model
from beamstar.ngram.lookup import SKIPPED, Lookup
from beamstar.ngram.next_word import NextWord
from beamstar.ngram.text import MARKERS, TOKENIZERS, encode
from beamstar.ngram.threads import Progress, no_progress
from beamstar.ngram.trie import END, START, UNKNOWN
from beamstar.ngram.vocabulary import Vocabulary
from beamstar.search.scorer import Scorer, State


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
        output: Source | None = None,
        progress: Progress = no_progress,
        **options: Any,
    ) -> Self:
        """Train on any iterable of lines, which is read once.

        `options` are `lowercase`, `factor`, `prune`, `max_vocabulary`, `memory` and `jobs`.
        With `output`, the model is written straight to that file.
        """
        from beamstar.ngram.options import TrainingOptions
        from beamstar.ngram.training import train

        if isinstance(lines, str) or not isinstance(lines, Iterable):
            raise BeamstarError(
                f"train takes an iterable of lines, such as a list or an open file, not a "
                f"{type(lines).__name__}"
            )
        settings = TrainingOptions(order, smoothing, tokenizer, **options)
        return cls(train(lines, settings, output, progress))

    @classmethod
    def load(cls, path: Source, *, verify: bool | None = None) -> Self:
        """Open a model: ours, ARPA or Sphinx, plain or compressed, told by its content.

        Our own files are checked against their checksum up to 1 GiB, or as `verify` says.
        """
        return cls(read_model(path, verify))

    def save(self, path: Source) -> None:
        """Write the model in our own format."""
        with write_atomically(path) as stream:
            store.write(stream, store.draft_of(self.contents))

    @property
    def ngram_counts(self) -> list[int]:
        """The number of unigrams, of bigrams, and so on."""
        return np.diff(self.trie.level_start).tolist()

    def tokenize(self, text: str) -> list[str]:
        """The tokens of `text`, as they are spelled there."""
        return TOKENIZERS[self.tokenizer](text)

    def word_ids(self, tokens: Iterable[str]) -> NDArray[np.int64]:
        """Each token's id: 0 if it is unknown, and -1 if scoring passes over it."""
        return np.fromiter(map(self._lookup.__getitem__, tokens), np.int64)

    def score(self, text: str) -> float:
        """The log-probability of `text` as one sentence, with both sentence markers."""
        from beamstar.ngram.scoring import score_words

        ids = self.word_ids(self.tokenize(text))
        ids = np.concatenate([[START], ids[ids != SKIPPED], [END]])
        scores = np.empty(len(ids))
        score_words(self.trie, ids, np.array([0, len(ids)]), scores, np.empty(len(ids), np.uint8))
        return float(scores.sum())

    def next_log_probs(self, text: str = "") -> NDArray[np.float64]:
        """The score of each word, by id, after a sentence that starts with `text`."""
        row = np.empty(len(self.vocabulary))
        self._next_word.fill(self.start([text])[0], row)
        row[START] = -np.inf
        return row

    # The Scorer protocol. A state is the tuple of the last `order - 1` word ids.

    def start(self, inputs: Sequence[Any]) -> list[State]:
        for input in inputs:
            if not isinstance(input, str):
                raise BeamstarError(
                    f"an n-gram model continues a str, not a {type(input).__name__}"
                )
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
        return [word for word in self.word_ids(self.tokenize(text)).tolist() if word != SKIPPED]

    def pieces(self) -> Sequence[bytes]:
        words = self.vocabulary[len(MARKERS) :]
        return [b""] * len(MARKERS) + [encode(f" {word}") for word in words]

    def _history(self, words: tuple[int, ...]) -> tuple[int, ...]:
        return words[max(0, len(words) - self.order + 1) :]

    def __repr__(self) -> str:
        return (
            f"<NgramModel: order {self.order}, {self.smoothing}, {len(self.vocabulary):,} words, "
            f"{len(self.trie.word):,} n-grams>"
        )
