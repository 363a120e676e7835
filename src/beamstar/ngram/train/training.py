"""Training: read the text, count, smooth and write the model, within a memory cap."""

import errno
import io
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamstar._support.parallel import count_jobs
from beamstar._support.progress import Progress
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.io.files import FilePath
from beamstar.io.writing import write_atomically
from beamstar.ngram.arrays import Floats, Ints
from beamstar.ngram.formats import dispatch, store
from beamstar.ngram.formats.mapping import MappedFile
from beamstar.ngram.limits import MAX_DEFAULT_JOBS, MAX_NODES
from beamstar.ngram.train import smoothing
from beamstar.ngram.train.columns import Column, ColumnStore, IntColumn, Number, discard
from beamstar.ngram.train.corpus import Corpus, read_corpus
from beamstar.ngram.train.counting import CountedLevel, count_levels
from beamstar.ngram.train.options import TrainingOptions
from beamstar.ngram.trie import START
from beamstar.ngram.vocabulary import build_table

_LARGEST_BLOCK = 2**19  # Larger blocks are slower, for they leave the processor's cache.
_BYTES_AN_ELEMENT = 100  # Of a block that is being worked on.
_BYTES_A_NODE = 20  # Of the finished model, with its share of the vocabulary.
_BYTES_A_CUT = 100  # Of the tables that say where the merge cuts the runs.


class _SmoothedLevel(NamedTuple):
    """A level whose n-grams are written if they occur more than `threshold` times."""

    word: IntColumn
    counts: IntColumn
    threshold: int
    estimate: smoothing.LevelEstimate


def train(
    blocks: Iterable[str], options: TrainingOptions, output: FilePath | None, progress: Progress
) -> store.Contents:
    """Train a model on a text that comes in blocks, which may be cut anywhere.

    The model is written to `output` if that is given, and its sorted runs lie beside it.
    """
    if output is None:
        try:
            return _train_unsaved(blocks, options, None, progress)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EFBIG):
                raise
            raise BeamstarError(
                f"cannot write to {tempfile.gettempdir()}: {error.strerror}; give an `output` on "
                "a disk with more room"
            ) from error
    format, folder = dispatch.choose_format(output, None), Path(output).parent
    with write_atomically(output) as stream:
        if format == "arpa" or dispatch.is_compressed(output):
            contents = _train_unsaved(blocks, options, folder, progress)
            dispatch.write_model(stream, output, format, contents, progress)
            return contents
        with _workspace(options, folder) as workspace:
            store.write(stream, _count_and_smooth(workspace, blocks, options, progress))
    return dispatch.read_model(output, False, progress, copy_limit=options.spare_memory() // 4)[0]


def _workspace(options: TrainingOptions, folder: Path | None) -> closing[ColumnStore]:
    """A workspace for reading. `share_memory` sizes it again once the vocabulary is known."""
    return closing(
        ColumnStore(2**16, window=0, free_bytes=options.spare_memory() // 8, folder=folder)
    )


def _train_unsaved(
    blocks: Iterable[str], options: TrainingOptions, folder: Path | None, progress: Progress
) -> store.Contents:
    """A model in memory; or, if it does not fit, mapped from a file that has no name."""
    with _workspace(options, folder) as workspace, ExitStack() as stack:
        streamed = _count_and_smooth(workspace, blocks, options, progress)
        if _BYTES_A_NODE * sum(streamed.sizes) > workspace.free_bytes:
            file = stack.enter_context(tempfile.TemporaryFile(dir=folder))
            store.write(file, streamed)
            data = memoryview(MappedFile.of(file, "the new model"))
        else:
            store.write(buffer := io.BytesIO(), streamed)
            data = buffer.getbuffer().toreadonly()
        return store.read(data, "the new model", verify=False)


def share_memory(workspace: ColumnStore, options: TrainingOptions, words: int, tokens: int) -> None:
    """Give a half of the spare memory to blocks under way, a quarter to columns, and an eighth
    each to the window and to the merge's tables."""
    spare = options.spare_memory(words)
    workspace.jobs = options.jobs or count_jobs(most=MAX_DEFAULT_JOBS)
    fitting = spare // (2 * _BYTES_AN_ELEMENT * (workspace.jobs + 1))
    most_runs = int((spare // (8 * _BYTES_A_CUT)) ** 0.5)
    if tokens > fitting * most_runs:
        raise BeamstarError(
            f"{options.memory} of memory is too little to merge {tokens:,} tokens; allow more"
        )
    workspace.block = min(fitting, max(_LARGEST_BLOCK, tokens // min(most_runs, 64) + 1))
    workspace.window = spare // (8 * 4)
    workspace.free_bytes += spare // 4 - options.spare_memory() // 8


def _count_and_smooth(
    workspace: ColumnStore, blocks: Iterable[str], options: TrainingOptions, progress: Progress
) -> store.StreamedModel:
    with progress("Reading", None) as advance:
        corpus = read_corpus(workspace, blocks, options, advance)
    tokens = len(corpus.tokens)
    share_memory(workspace, options, len(corpus.words), tokens)
    with progress("Training", 3 * tokens * (options.order - 1)) as advance:
        counted = list(count_levels(workspace, corpus.tokens, options.order, advance))
        corpus.tokens.discard()
        levels = _smooth(workspace, corpus, counted, options, lambda: advance(tokens))
    casing, knows_punctuation = store.describe_words(corpus.words)
    traits = store.Traits(
        smoothing=options.smoothing,
        tokenizer=options.tokenizer,
        casing=casing,
        folds=options.tokenizer == "words" or casing == "lower",
        knows_punctuation=knows_punctuation,
        total_count=int(tokens - corpus.counts[START]),
        log_factor=options.log_factor,
    )
    sizes, arrays = _lay_out(levels)
    return store.StreamedModel(traits, build_table(corpus.words), sizes, arrays)


def _smooth(
    workspace: ColumnStore,
    corpus: Corpus,
    counted: list[CountedLevel],
    options: TrainingOptions,
    level_done: Callable[[], None],
) -> list[_SmoothedLevel]:
    column = workspace.column
    fallbacks: list[str] = []

    def adjust(counts: IntColumn, length: int) -> IntColumn:
        if length == options.order:
            return counts
        return smoothing.adjusted_counts(workspace, counts, counted[length - 1])

    def discount(weights: IntColumn, counts: IntColumn, length: int) -> Floats:
        found = smoothing.find_discounts(weights, counts, last_ngrams.get(length))
        if found is None and len(weights):
            fallbacks.append(str(length))
        return smoothing.FALLBACK_DISCOUNTS if found is None else found

    size, uses_kneser_ney = len(corpus.words), options.smoothing == "kneser-ney"
    counts = column(np.int64, [np.where(np.arange(size) == START, 0, corpus.counts)])
    if uses_kneser_ney:
        last_ngrams = dict(
            enumerate(smoothing.last_ngrams(workspace, counted, corpus.first_seen), 1)
        )
        weights = adjust(counts, 1)
        discounts = discount(weights, counts, 1)
        unigrams = smoothing.interpolated_unigrams(weights.read(0, size), discounts)
    else:
        unigrams = smoothing.relative_frequencies(corpus.counts)
    first = smoothing.LevelEstimate(
        column(np.float32, [unigrams]), column(np.uint32), column(np.float32)
    )
    levels = [_SmoothedLevel(column(np.uint32, [np.arange(size)]), counts, 0, first)]
    for length, level in enumerate(counted, 2):
        below, threshold, kneser_ney = levels[-1], options.threshold(length), None
        if uses_kneser_ney:
            weights = adjust(level.counts, length)
            lower = below.estimate.probability
            kneser_ney = smoothing.KneserNey(
                weights, discount(weights, level.counts, length), lower
            )
        found = smoothing.estimate(workspace, level, len(below.word), threshold, kneser_ney)
        levels.append(_SmoothedLevel(level.word, level.counts, threshold, found))
        discard(level.parent, level.suffix)
        if kneser_ney and kneser_ney.weights is not level.counts:
            kneser_ney.weights.discard()
        level_done()
    if fallbacks:
        warnings.warn(
            f"the text is too small or too regular to estimate Kneser-Ney discounts for order "
            f"{', '.join(fallbacks)}; using the fallback discounts 0.5, 1 and 1.5",
            BeamstarWarning,
            stacklevel=2,
        )
    return levels


def _lay_out(
    levels: list[_SmoothedLevel],
) -> tuple[list[int], dict[str, Iterable[NDArray[np.number]]]]:
    """The size of each level after pruning, and the trie's arrays."""

    def kept(level: _SmoothedLevel, values: Column[Number]) -> Iterator[NDArray[Number]]:
        if not level.threshold:
            return values.blocks()
        pairs = zip(values.blocks(), level.counts.blocks(), strict=True)
        return (block[counts > level.threshold] for block, counts in pairs)

    def log_probs() -> Iterator[Floats]:
        unigrams = levels[0].estimate.probability
        with np.errstate(divide="ignore"):  # <s>
            first = np.log(unigrams.read(0, len(unigrams)), dtype=np.float64)
        first[START] = smoothing.START_LOG_PROB
        yield first
        for level in levels[1:]:
            for block in kept(level, level.estimate.probability):
                yield np.log(block, dtype=np.float64)

    def first_children() -> Iterator[Ints]:
        place = sizes[0]
        yield np.array([place])
        for level, above in inner:
            for block in kept(level, above.kept_children):
                yield place + np.cumsum(block, dtype=np.int64)
                place += int(block.sum())

    inner = [(level, above.estimate) for level, above in pairwise(levels)]
    sizes = [len(levels[0].word)]
    sizes += [sum(int(block.sum()) for block in above.kept_children.blocks()) for _, above in inner]
    if sum(sizes) > MAX_NODES:
        raise BeamstarError(f"the model has over {MAX_NODES:,} n-grams; prune it")
    return sizes, {
        "word": chain.from_iterable(kept(level, level.word) for level in levels),
        "log_prob": log_probs(),
        "backoff": chain.from_iterable(kept(level, above.log_backoff) for level, above in inner),
        "first_child": first_children(),
    }
