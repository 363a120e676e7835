"""The n-gram model that users hold."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from beamstar.errors import BeamstarError
from beamstar.files import Source, write_atomically
from beamstar.ngram import store
from beamstar.ngram.formats import read_model
from beamstar.ngram.lookup import SKIPPED, Lookup
from beamstar.ngram.text import TOKENIZERS
from beamstar.ngram.threads import Progress, no_progress
from beamstar.ngram.trie import END, START
from beamstar.ngram.vocabulary import Vocabulary


class NgramModel:
    """A backoff n-gram model of any order. It never changes, so threads can share it.

    Scores are natural logarithms.
    """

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

    def __repr__(self) -> str:
        return (
            f"<NgramModel: order {self.order}, {self.smoothing}, {len(self.vocabulary):,} words, "
            f"{len(self.trie.word):,} n-grams>"
        )
