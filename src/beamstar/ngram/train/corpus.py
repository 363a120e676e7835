"""Turning lines of text into one stream of word ids."""

import io
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from beamstar._support.progress import Advance
from beamstar.errors import BeamstarError, BeamstarWarning
from beamstar.io.files import MAX_LINE
from beamstar.ngram.arrays import Ints, spans
from beamstar.ngram.text import MARKERS, encode, fold, normalize, split_words
from beamstar.ngram.train.columns import ColumnStore, IntColumn
from beamstar.ngram.train.options import TrainingOptions
from beamstar.ngram.train.sentences import break_sentences
from beamstar.ngram.trie import END, START, UNKNOWN
from beamstar.ngram.vocabulary import WordTable, build_table

_BATCH = 2**19  # Characters
_CACHED_PIECES = 2**16
_COMMON_WORDS = 2**17
_MIN_KERNEL_TOKENS = 2**20  # Tokens
_DROPPED = -2  # The id of a marker that was typed in the text.

# A text is cut after a line, or else between two words of letters: whether a mark ends a sentence
# depends on the words around it.
_TO_LAST_WORD_END = re.compile(r".*(\n|\w[ \t](?=[^\W\d]))", re.DOTALL)
_TO_LAST_SPACE = re.compile(r".*[ \t]", re.DOTALL)
_MOST_WITHOUT_WORD_END = 2**20


class Corpus(NamedTuple):
    words: list[bytes]  # The markers, then the words from the commonest down.
    counts: Ints  # [words]
    tokens: IntColumn  # Each sentence between its markers.
    first_seen: Ints  # [words] Sorts the words by their first occurrence.


class _CorpusReader:
    """Reads text as ids, and gives each new word the next one. A line's end is `END`.

    Once a text proves long, a kernel looks up its commonest words.
    """

    def __init__(self, options: TrainingOptions) -> None:
        self.words = [marker.encode() for marker in MARKERS]
        self.counts = np.zeros(0, np.int64)
        self.dropped = 0  # Markers that were typed in the text.
        self._options = options
        self._ids = {b"<unk>": (UNKNOWN,), b"<s>": (_DROPPED,), b"</s>": (_DROPPED,)}
        self._is_prose = options.tokenizer == "words"
        self._read_piece = (
            lru_cache(_CACHED_PIECES)(self._read_prose) if self._is_prose else self._read_word
        )
        self._common: tuple[WordTable, Ints] | None = None
        self._last = END
        self._tokens, self._tokens_at_refresh = 0, _MIN_KERNEL_TOKENS

    def read(self, text: str) -> Ints:
        """The ids of the next chunk of text, with the markers of each sentence."""
        if self._is_prose:
            text = break_sentences(text, self._options.abbreviations)
        elif self._options.lowercase:
            text = fold(text)
        block = self._read_lines(encode(text) + b"\n")[:-1]
        self.dropped += int((block == _DROPPED).sum())
        block = _mark_sentences(block[(block != _DROPPED) & (block != START)], self._last)
        self._last = block[-1] if len(block) else self._last
        if len(self.counts) < len(self.words):
            self.counts = np.pad(self.counts, (0, 2 * len(self.words) - len(self.counts)))
        np.add.at(self.counts, block, 1)
        self._tokens += len(block)
        if self._tokens > self._tokens_at_refresh:
            self._find_common_words()
        return block

    def _read_lines(self, lines: bytes) -> Ints:
        if self._common is None:
            ids = []
            for line in lines.split(b"\n")[:-1]:
                ids += [*chain.from_iterable(map(self._read_piece, line.split())), END]
            return np.array(ids)
        from beamstar.ngram.word_ids import read_ids

        table, renumber = self._common
        return read_ids(table, lines, self._is_prose, self._read_piece, renumber)[0]

    def _read_word(self, word: bytes) -> tuple[int, ...]:
        found = self._ids.get(word)
        if found is None:
            found = self._ids[word] = (len(self.words),)
            self.words.append(word)
            if not len(self.words) % 4096:
                self._options.check_vocabulary(len(self.words))
        return found

    def _read_prose(self, piece: bytes) -> tuple[int, ...]:
        spell = fold if self._options.lowercase else normalize
        words = split_words(piece.decode("utf-8", "surrogatepass"))
        return tuple(self._read_word(encode(spell(word)))[0] for word in words)

    def _find_common_words(self) -> None:
        markers = len(MARKERS)
        ranked = markers + np.argsort(-self.counts[markers : len(self.words)])[:_COMMON_WORDS]
        # No UTF-8 holds these bytes, so a typed marker is left to `_read_word`.
        words = [b"\xfd", b"\xfe", b"\xff", *(self.words[word] for word in ranked.tolist())]
        self._common = build_table(words), np.concatenate([np.arange(markers), ranked])
        self._tokens_at_refresh = 2 * self._tokens


def read_corpus(
    workspace: ColumnStore,
    blocks: Iterable[str],
    options: TrainingOptions,
    advance: Advance,
) -> Corpus:
    """Read the text once. Lines with no word are passed over."""
    reader, raw = _CorpusReader(options), workspace.column(np.uint32)
    for text in batches_of(blocks):
        raw.append(block := reader.read(text))
        advance(len(block))
    if not len(raw):
        raise BeamstarError("the text to train on has no words")
    if reader.dropped:
        warnings.warn(
            f"left out {reader.dropped:,} <s> and </s> in the text: each sentence gets its own",
            BeamstarWarning,
            stacklevel=2,
        )
    words, counts = reader.words, reader.counts
    vars(reader).clear()  # Its methods hold it in a cycle, and its memory is needed now.
    return _rank_words(
        workspace, Corpus(words, counts[: len(words)], raw, np.arange(len(words))), options
    )


def blocks_of(lines: Iterable[str]) -> Iterator[str]:
    """The text of some lines, with their ends. An open file's long line is read bit by bit."""
    if isinstance(lines, io.TextIOBase):
        for part in iter(partial(lines.readline, _BATCH), ""):
            yield part if len(part) == _BATCH else part + "\n"
        return
    for line in lines:
        if not isinstance(line, str):
            raise BeamstarError(f"each line to train on must be a str, not {type(line).__name__}")
        if len(line) < _BATCH:
            yield line + "\n"
        else:
            yield from (line[start:stop] for start, stop in spans(len(line), _BATCH))
            yield "\n"


def batches_of(blocks: Iterable[str]) -> Iterator[str]:
    """The text again, about `_BATCH` characters at a time, cut only at white space."""
    pending: list[str] = []
    size = 0
    for block in blocks:
        size += len(block)
        if size >= _BATCH and (head := _head_of(block, size > _MOST_WITHOUT_WORD_END)):
            yield "".join([*pending, head])
            pending, block, size = [], block[len(head) :], len(block) - len(head)
        pending.append(block)
        if size > MAX_LINE:
            raise BeamstarError(
                f"the text to train on goes on for over {MAX_LINE:,} characters with no space or "
                "line end; put spaces between its words"
            )
    yield "".join([*pending, "\n"])


def _head_of(block: str, any_space_will_do: bool) -> str:
    """`block` up to the last place where it may be cut."""
    if not any(space in block for space in " \t\n"):  # Far quicker than the patterns are to fail.
        return ""
    found = _TO_LAST_WORD_END.match(block) or (any_space_will_do and _TO_LAST_SPACE.match(block))
    return found[0] if found else ""


def _mark_sentences(block: Ints, last: int) -> Ints:
    """Drop the empty sentences, and put `START` before the others. `last` precedes the block."""
    opens = np.append(last, block)[:-1] == END
    kept = ~opens | (block != END)
    return np.insert(block[kept], np.flatnonzero(opens[kept]), START)


def _rank_words(workspace: ColumnStore, corpus: Corpus, options: TrainingOptions) -> Corpus:
    """Number the words by falling count, and turn those beyond the limit into `<unk>`."""
    markers = len(MARKERS)
    ranked = markers + np.argsort(-corpus.counts[markers:], kind="stable")
    ranked = ranked[corpus.counts[ranked] > options.threshold(1)][: options.max_vocabulary]
    kept = np.concatenate([np.arange(markers), ranked])
    new_ids = np.full(len(corpus.words), UNKNOWN, np.uint32)
    new_ids[kept] = np.arange(len(kept))
    counts = corpus.counts[kept]
    counts[UNKNOWN] += corpus.counts.sum() - counts.sum()
    tokens = workspace.column(np.uint32, map(new_ids.take, corpus.tokens.blocks()))
    corpus.tokens.discard()
    return Corpus([corpus.words[word] for word in kept.tolist()], counts, tokens, kept)
