"""The n-gram model that users hold."""

import io
import math
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from beamstar._support.options import check_choice, check_flag, check_many, checks_names
from beamstar._support.progress import Progress, no_progress
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.io.writing import write_atomically
from beamstar.ngram.arrays import Ints
from beamstar.ngram.default_file import default_contents
from beamstar.ngram.formats import dispatch, store
from beamstar.ngram.formats.mapping import mapping_of
from beamstar.ngram.query.lookup import SKIPPED, NgramTokenizer
from beamstar.ngram.query.next_word import NextWord
from beamstar.ngram.query.scores import PerplexityTotals, ScoredBatch
from beamstar.ngram.text import MARKERS, TOKENIZERS, TokenizerName
from beamstar.ngram.train.options import DEFAULT_FACTOR, Smoothing, TrainingOptions
from beamstar.ngram.trie import END, START, UNKNOWN, Trie
from beamstar.ngram.vocabulary import Vocabulary
from beamstar.search.scorer import Scorer
from beamstar.search.table import Table

if TYPE_CHECKING:
    from beamstar.ngram.formats.kenlm import KenlmBinary
    from beamstar.ngram.query.batches import BatchScorer
    from beamstar.ngram.query.word_model import NgramWordModel
    from beamstar.ngram.query.word_tables import WordTables

_FEW_WORDS = 2000  # Up to here, scoring every word is as quick as finding the likely ones.

History: TypeAlias = tuple[int, ...]
"""A search's state: the last `order - 1` word ids."""


class WordScore(NamedTuple):
    """One term of a sentence's score."""

    word: str
    """The token as it was typed."""
    log_prob: float
    """Its score after the words before it."""
    order: int
    """The length of the n-gram that gave the score."""
    unknown: bool
    """Whether the model lacks the word."""


class NgramModel(Scorer):
    """A backoff n-gram model of any order. It never changes, so threads can share it.

    Scores are natural logarithms. As a `Scorer`, it continues a text to the end of its sentence,
    and never writes `<unk>`. Get one from `train`, `load` or `beamstar.load_model("default")`.
    """

    end_ids = (END,)
    text_tokenizer: NgramTokenizer

    order: int
    """The length of the longest n-grams."""
    vocabulary: Vocabulary
    """The words by id. Ids 0, 1 and 2 are `<unk>`, `<s>` and `</s>`; `in` and `index` are quick."""
    smoothing: str
    """`stupid-backoff`, `kneser-ney`, or `backoff` for a model that another tool made."""
    factor: float | None
    """Stupid backoff's factor."""
    tokenizer: str
    """How text is split: `words` or `whitespace`."""
    casing: str
    """Of the vocabulary: `lower`, `upper` or `mixed`."""
    knows_punctuation: bool
    """Whether the vocabulary has sentence marks."""
    total_count: int | None
    """The number of tokens that the model was trained on, if its file says."""

    def __init__(self, contents: store.Contents, binary: "KenlmBinary | None" = None) -> None:
        """With a KenLM `binary`, `contents` holds only its unigrams."""
        traits, table, trie = self._contents = contents
        self.binary = binary
        self._mapped_file = mapping_of(binary.tables.data if binary else trie.word)
        self.order = len(self.ngram_counts)
        self.vocabulary = Vocabulary(table)
        self.smoothing, self.tokenizer = traits.smoothing, traits.tokenizer
        self.casing, self.knows_punctuation = traits.casing, traits.knows_punctuation
        self.total_count = traits.total_count
        is_stupid = self.smoothing == "stupid-backoff"
        self.factor = round(math.exp(trie.log_factor), 12) if is_stupid else None
        self.text_tokenizer = NgramTokenizer(traits, self.vocabulary)
        self._next_word = binary or NextWord(trie)

    @classmethod
    @checks_names
    def train(
        cls,
        lines: Iterable[str],
        order: int = TrainingOptions.order,
        smoothing: Smoothing = TrainingOptions.smoothing,
        tokenizer: TokenizerName = TrainingOptions.tokenizer,
        *,
        base: "NgramModel | FilePath | None" = None,
        output: FilePath | None = None,
        progress: Progress = no_progress,
        lowercase: bool = TrainingOptions.lowercase,
        abbreviations: Collection[str] = TrainingOptions.abbreviations,
        factor: float | None = TrainingOptions.factor,
        prune: Sequence[int] = TrainingOptions.prune,
        max_vocabulary: int | None = TrainingOptions.max_vocabulary,
        memory: int | str = TrainingOptions.memory,
        jobs: int | None = TrainingOptions.jobs,
    ) -> Self:
        """Train a model on text, which is read once.

        Args:
            lines: Any iterable of lines. An open text file may have lines of any length.
            order: The length of the longest n-grams, from 1 to 64.
            smoothing: `kneser-ney` gives true probabilities; `stupid-backoff` only scores.
            tokenizer: `words` splits raw prose into sentences, words and marks. `whitespace`
                takes prepared text, a sentence a line.
            base: A model to mix the text's with: itself, its file, or `default`. The text is then
                read as that model reads it and smoothed by Kneser-Ney, and cross-validation fits
                the weights.
            output: A file to write the model straight to. Its name picks the format, as in `save`.
            progress: Opens a progress bar for each stage.
            lowercase: Fold the text to lower case.
            abbreviations: Words whose full stop ends no sentence, such as `["Abt.", "ibid."]`,
                beside the common ones of English, German and seven other languages.
            factor: What stupid backoff multiplies a score by at each step back; None means 0.4.
            prune: Leave out n-grams seen at most so often: a count for each order from 1, such as
                `[0, 0, 1]`. The last goes on for the higher orders, and the counts must not fall.
            max_vocabulary: Keep so many of the commonest words; the others become `<unk>`.
            memory: The cap on the whole process, in bytes or as `"500M"`; at least `"256M"`.
                What does not fit waits on disk, beside `output` or in the temporary folder.
            jobs: The number of threads; None means all cores, up to 8.
        """
        options = TrainingOptions.among(locals())
        check_many("lines", lines)
        from beamstar.ngram.train.corpus import blocks_of
        from beamstar.ngram.train.training import train

        if base is None:
            return cls(train(blocks_of(lines), options, output, progress))
        from beamstar.ngram.train.on_base import train_on_base

        if isinstance(base, NgramModel):
            contents = base.contents
        elif not isinstance(base, str | os.PathLike):
            raise BeamstarError(f"base is an NgramModel, a path or 'default', not {base!r:.60}")
        else:
            contents = default_contents() if base == "default" else cls.load(base).contents
        return cls(train_on_base(blocks_of(lines), contents, options, output, progress))

    @classmethod
    @checks_names
    def load(
        cls, path: FilePath, *, verify: bool | None = None, progress: Progress = no_progress
    ) -> Self:
        """Open a model.

        Args:
            path: A file in our format, ARPA, KenLM's or Sphinx's, plain or compressed; or a folder
                of Web 1T counts.
            verify: Whether to check a whole file of ours or of KenLM's; None means up to 1 GiB.
            progress: Opens a progress bar for each stage.
        """
        check_flag("verify", verify)
        if os.path.isdir(path):
            return cls.from_web1t(path, progress=progress)
        return cls(*dispatch.read_model(path, verify, progress))

    @classmethod
    @checks_names
    def from_web1t(
        cls,
        folder: FilePath,
        keep_words: Iterable[str] | None = None,
        *,
        factor: float = DEFAULT_FACTOR,
        progress: Progress = no_progress,
    ) -> Self:
        """A stupid-backoff model of counts in the layout of Google's Web 1T.

        Args:
            folder: The folder that holds `1gms`, `2gms` and so on.
            keep_words: Keep only the n-grams that are made of these words; None keeps all.
            factor: What a score is multiplied by at each step back.
            progress: Opens a progress bar for each stage.
        """
        from beamstar.ngram.formats.web1t import read_web1t

        if keep_words is not None:
            check_many("keep_words", keep_words)
        return cls(read_web1t(Path(folder), keep_words, factor, progress))

    @checks_names
    def save(
        self,
        path: FilePath,
        *,
        format: dispatch.ModelFormat | None = None,
        progress: Progress = no_progress,
    ) -> None:
        """Write the model, whole or not at all.

        Args:
            path: The file. A last `.gz`, `.bz2` or `.xz` in its name compresses it.
            format: None means ARPA if the name ends in `.arpa`, and else our own format.
            progress: Opens a progress bar for each stage.
        """
        chosen = dispatch.choose_format(path, format)
        with write_atomically(path) as stream:
            dispatch.write_model(stream, path, chosen, self.contents, progress)
            self.check_unchanged()

    def restrict(self, words: Iterable[str]) -> Self:
        """A model of only these words, in which text made of them scores as it does here."""
        from beamstar.ngram.restriction import restrict

        check_many("words", words)
        return type(self)(restrict(self.contents, self.text_tokenizer.encode(" ".join(words))))

    def with_tokenizer(self, tokenizer: TokenizerName) -> Self:
        """The same n-grams, for text that is split and looked up another way."""
        check_choice("tokenizer", tokenizer, TOKENIZERS)
        traits = self._contents.traits
        if tokenizer != traits.tokenizer:
            traits = replace(traits, tokenizer=tokenizer, folds=tokenizer == "words")
        return type(self)(self._contents._replace(traits=traits), self.binary)

    def check_unchanged(self) -> None:
        """Raise if the model reads a file that has since been overwritten.

        Only a memory-mapped model can be affected. Scoring calls this before and after it reads
        the arrays.
        """
        if self._mapped_file is not None:
            self._mapped_file.check_unchanged()

    @property
    def contents(self) -> store.Contents:
        """The model's arrays and traits, for kernels."""
        self.check_unchanged()
        if self.binary:
            raise BeamstarError(
                f"{self.binary.name}: a KenLM binary can score text, but this needs the list of "
                "its n-grams; give the ARPA file that it was built from"
            )
        return self._contents

    @property
    def word_tables(self) -> "WordTables":
        """The n-grams, for kernels that score one word at a time."""
        from beamstar.ngram.query.word_tables import WordTables, no_binary

        self.check_unchanged()
        return WordTables(self._contents.trie, self.binary.tables if self.binary else no_binary())

    @property
    def trie(self) -> Trie:
        """The n-grams, for kernels."""
        return self.contents.trie

    @property
    def ngram_counts(self) -> list[int]:
        """The number of unigrams, of bigrams, and so on."""
        counts = self.binary.counts if self.binary else np.diff(self._contents.trie.level_start)
        return list(map(int, counts))

    def tokenize(self, text: str) -> list[str]:
        """The tokens of `text`, as they are spelled there."""
        return self.text_tokenizer.split(text)

    def word_ids(self, tokens: Iterable[str]) -> NDArray[np.int64]:
        """Each token's id: 0 if it is unknown, and -1 if scoring passes over it."""
        self.check_unchanged()
        return np.fromiter(map(self.text_tokenizer.lookup.__getitem__, tokens), np.int64)

    def score(self, text: str) -> float:
        """The log-probability of `text` as one sentence, with both sentence markers."""
        return float(self._score_sentence(text).totals()[0])

    def score_batch(self, sentences: Iterable[str]) -> NDArray[np.float64]:
        """`score` of each sentence, many times faster."""
        return np.concatenate([[], *(scores.totals() for scores in self.scan(sentences))])

    def word_scores(self, text: str) -> list[WordScore]:
        """The terms of `score`: one for each token that counts, and the last for `</s>`."""
        ids, _, log_probs, orders = self._score_sentence(text)
        lookup = self.text_tokenizer.lookup
        tokens = [token for token in self.tokenize(text) if lookup[token] != SKIPPED]
        columns = (column[1:].tolist() for column in (log_probs, orders, ids == UNKNOWN))
        return list(map(WordScore, [*tokens, MARKERS[END]], *columns))

    @checks_names
    def perplexity(self, sentences: Iterable[str], *, with_unknown: bool = True) -> float:
        """The perplexity of the words and each `</s>`.

        Args:
            sentences: Any iterable of them. Those with no word are left out.
            with_unknown: Whether the words that the model lacks count.
        """
        totals = PerplexityTotals()
        for scores in self.scan(sentences):
            totals.add(scores)
        return totals.perplexity(with_unknown)

    def scan(self, sentences: Iterable[str]) -> Iterator[ScoredBatch]:
        """Every word's id, score and matched order, in arrays, a batch of sentences at a time."""
        from beamstar.ngram.query.batches import in_batches

        check_many("sentences", sentences)
        return map(self._score_sentences, in_batches(sentences))

    def next_log_probs(self, text: str = "") -> NDArray[np.float64]:
        """The score of each word, by id, after a sentence that starts with `text`."""
        row = self._next_word_scores(self.start([text]))[0]
        row[START] = -np.inf
        return row

    @cached_property
    def word_model(self) -> "NgramWordModel":
        from beamstar.ngram.query.word_model import NgramWordModel

        return NgramWordModel(self, self._contents, partial(getattr, self, "word_tables"))

    @cached_property
    def _batch_scorer(self) -> "BatchScorer":
        from beamstar.ngram.query.batches import BatchScorer

        return BatchScorer(self._contents, self.text_tokenizer.lookup, self._score_ids)

    def _score_sentences(self, sentences: list[str]) -> ScoredBatch:
        self.check_unchanged()
        return self._batch_scorer(sentences)

    def _score_sentence(self, text: str) -> ScoredBatch:
        self.check_unchanged()
        ids = np.array([START, *self.text_tokenizer.encode(text), END])
        return self._score_ids(ids, np.array([0, len(ids)]))

    def _score_ids(self, ids: Ints, starts: Ints) -> ScoredBatch:
        from beamstar.ngram.query.scoring import score_ids

        score = self.binary.score_ids if self.binary else partial(score_ids, self.trie)
        scores = score(ids, starts)
        self.check_unchanged()
        return scores

    def _next_word_scores(self, histories: Sequence[History]) -> NDArray[np.float64]:
        self.check_unchanged()
        rows = np.empty((len(histories), len(self.vocabulary)))
        for history, row in zip(histories, rows, strict=True):
            self._next_word.fill(history, row)
        self.check_unchanged()
        return rows

    # The Scorer protocol.

    def start(self, inputs: Sequence[str]) -> list[History]:
        self.check_unchanged()
        return [self._history((START, *self.text_tokenizer.encode(text))) for text in inputs]

    def advance(self, states: Sequence[History], tokens: Sequence[int]) -> list[History]:
        return [self._history((*s, int(token))) for s, token in zip(states, tokens, strict=True)]

    def log_probs(self, states: Sequence[History]) -> NDArray[np.float64]:
        rows = self._next_word_scores(states)
        rows[:, [UNKNOWN, START]] = -np.inf
        return rows

    def table(self, states: Sequence[History], room: Sequence[int]) -> Table:
        is_overridden = type(self).log_probs is not NgramModel.log_probs
        if len(self.vocabulary) <= _FEW_WORDS or is_overridden or self.binary:
            return super().table(states, room)
        from beamstar.ngram.query.likely_words import LikelyWords

        dense = partial(self.log_probs, states)
        return LikelyWords(self.trie, self._words_by_score, states, self.max_log_prob, dense)

    @cached_property
    def _words_by_score(self) -> NDArray[np.int64]:
        return np.argsort(-self.trie.log_prob[: len(self.vocabulary)], kind="stable")

    @cached_property
    def max_log_prob(self) -> float:  # type: ignore[override]
        return self._next_word.highest_score()

    def _history(self, words: tuple[int, ...]) -> History:
        return words[max(0, len(words) - self.order + 1) :]

    def __reduce__(self) -> tuple[Callable[..., "NgramModel"], tuple[object, ...]]:
        """Another process gets the bytes of the model's file."""
        if self.binary:
            return _from_kenlm, (self.word_tables.binary.data.tobytes(), self.tokenizer)
        stream = io.BytesIO()
        store.write(stream, store.as_streamed(self.contents))
        return _from_bytes, (stream.getvalue(),)

    def __repr__(self) -> str:
        return (
            f"<NgramModel: order {self.order}, {self.smoothing}, {len(self.vocabulary):,} words, "
            f"{sum(self.ngram_counts):,} n-grams>"
        )


def _from_bytes(data: bytes) -> NgramModel:
    """Every pickled model names this function, so it stays here."""
    return NgramModel(store.read(memoryview(data), "the model"))


def _from_kenlm(data: bytes, tokenizer: TokenizerName) -> NgramModel:
    """Every pickled KenLM binary names this function."""
    from beamstar.ngram.formats.kenlm import read_kenlm

    return NgramModel(*read_kenlm(memoryview(data), "the model", None)).with_tokenizer(tokenizer)
