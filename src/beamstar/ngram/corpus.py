"""Turning lines of text into one stream of word ids."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.ngram.columns import Array, Column, Workspace
from beamstar.ngram.options import TrainingOptions
from beamstar.ngram.text import MARKERS, break_sentences, encode, fold, normalize, split_words
from beamstar.ngram.trie import END, START, UNKNOWN

_BATCH = 2**19  # Characters
_CACHED_PIECES = 2**17
_SPACE = re.compile(r"[ \t\n]")
_LINE_END = b"\xff"  # No UTF-8 text holds this byte.
_DROPPED = START  # The id under which a marker that was typed in the text is read.


class Corpus(NamedTuple):
    words: list[bytes]  # The markers, then the words from the commonest down.
    counts: Array  # [words]
    tokens: Column  # Each sentence between its markers.


class _Ids(dict[bytes, int]):
    """Gives each new word the next id."""

    def __init__(self, check_size: Callable[[int], None]) -> None:
        super().__init__({b"<unk>": UNKNOWN, b"<s>": _DROPPED, b"</s>": _DROPPED, _LINE_END: END})
        self._check_size = check_size

    def __missing__(self, word: bytes) -> int:
        self[word] = new = len(self) - 1
        if not new % 4096:
            self._check_size(new)
        return new


class _Pieces(dict[bytes, tuple[int, ...]]):
    """The ids of the words in each piece of prose between spaces, worked out once."""

    def __init__(self, ids: _Ids, lowercase: bool) -> None:
        super().__init__()
        self._ids = ids
        self._spell = fold if lowercase else normalize

    def __missing__(self, piece: bytes) -> tuple[int, ...]:
        if len(self) >= _CACHED_PIECES:
            self.clear()
        if piece == _LINE_END:
            self[piece] = (END,)
        else:
            words = split_words(piece.decode("utf-8", "surrogatepass"))
            self[piece] = tuple(self._ids[encode(self._spell(word))] for word in words)
        return self[piece]


def read_corpus(
    workspace: Workspace,
    lines: Iterable[str],
    options: TrainingOptions,
    advance: Callable[[int], None],
) -> Corpus:
    """Read the text once. Lines with no word are passed over."""
    ids = _Ids(options.check_vocabulary)
    raw = workspace.column("u4")
    counts, last, dropped = np.zeros(0, np.int64), END, 0
    for block in _read_ids(lines, ids, options):
        typed_markers = block == _DROPPED
        dropped += int(typed_markers.sum())
        block = _mark_sentences(block[~typed_markers], last)
        if len(block):
            last = block[-1]
            if len(counts) < len(ids):
                counts = np.pad(counts, (0, 2 * len(ids) - len(counts)))
            np.add.at(counts, block, 1)
            raw.append(block)
            advance(len(block))
    if not len(raw):
        raise BeamstarError("the text to train on has no words")
    if dropped:
        warnings.warn(
            f"left out {dropped:,} <s> and </s> in the text: each sentence gets its own",
            BeamstarWarning,
            stacklevel=2,
        )
    words = [*map(str.encode, MARKERS), *list(ids)[len(MARKERS) + 1 :]]
    return _rank_words(workspace, Corpus(words, counts[: len(words)], raw), options)


def _read_ids(lines: Iterable[str], ids: _Ids, options: TrainingOptions) -> Iterator[Array]:
    """The ids of the text's words, with `END` at each line's or sentence's end."""
    pieces = _Pieces(ids, options.lowercase)
    for text in _batches(lines):
        if options.tokenizer == "words":
            text = break_sentences(text)
        elif options.lowercase:
            text = fold(text)
        split = encode(text).replace(b"\n", b" " + _LINE_END + b" ").split()
        if options.tokenizer == "words":
            yield np.fromiter(chain.from_iterable(map(pieces.__getitem__, split)), np.uint32)
        else:
            yield np.fromiter(map(ids.__getitem__, split), np.uint32, len(split))


def _batches(lines: Iterable[str]) -> Iterator[str]:
    """The text in stretches of about `_BATCH` characters that cut no word."""
    batch, size = [], 0
    for line in lines:
        if not isinstance(line, str):
            raise BeamstarError(f"each line to train on must be a str, not {type(line).__name__}")
        start = 0
        while len(line) - start > _BATCH and (space := _SPACE.search(line, start + _BATCH)):
            batch.append(line[start : space.end()])
            yield "\n".join(batch)
            batch, size, start = [], 0, space.end()
        batch.append(line[start:])
        size += len(batch[-1]) + 1
        if size >= _BATCH:
            yield "\n".join(batch) + "\n"
            batch, size = [], 0
    yield "\n".join(batch) + "\n"


def _mark_sentences(block: Array, last: int) -> Array:
    """Drop the empty sentences, and put `START` before the others. `last` precedes the block."""
    opens = np.append(last, block)[:-1] == END
    kept = ~opens | (block != END)
    return np.insert(block[kept], np.flatnonzero(opens[kept]), START)


def _rank_words(workspace: Workspace, corpus: Corpus, options: TrainingOptions) -> Corpus:
    """Number the words by falling count, and turn those that miss the cut into `<unk>`."""
    markers = len(MARKERS)
    ranked = markers + np.argsort(-corpus.counts[markers:], kind="stable")
    ranked = ranked[corpus.counts[ranked] > options.threshold(1)][: options.max_vocabulary]
    kept = np.concatenate([np.arange(markers), ranked])
    new_ids = np.full(len(corpus.words), UNKNOWN, np.uint32)
    new_ids[kept] = np.arange(len(kept))
    counts = corpus.counts[kept]
    counts[UNKNOWN] += corpus.counts.sum() - counts.sum()
    tokens = workspace.column("u4", map(new_ids.take, corpus.tokens.blocks()))
    corpus.tokens.discard()
    return Corpus([corpus.words[word] for word in kept.tolist()], counts, tokens)
