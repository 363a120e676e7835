"""`Catalogue`: a large list of allowed outputs, spelled once and kept in arrays.

A saved one is a NumPy `.npz` archive with no pickle in it. docs/guides/catalogue.md has the format.
"""

import hashlib
import io
import json
import os
import threading
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamstar._support.options import check_many
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, open_bytes
from beamstar.io.writing import compressing, write_atomically
from beamstar.search.problem import check_scorer
from beamstar.search.scorer import Input, Scorer
from beamstar.steering.speller import Speller, checked_text, note_left_out, unspellable
from beamstar.steering.token_trie import TokenTrie

_FORMAT, _VERSION = "beamstar catalogue", 1
_CHUNK = 20_000  # Entries that are spelled at once. A tokenizer's own objects are large.
_SPELLED_AGAIN = 100  # Entries that show whether a tokenizer with the same tokens splits alike.
_UNSPELLABLE = [-1]


class _Ragged(NamedTuple):
    """Sequences of numbers: the nth is `values[starts[n] : starts[n + 1]]`."""

    values: NDArray[np.integer]
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, values: NDArray[np.integer], lengths: Iterable[int]) -> Self:
        return cls(values, np.cumsum(np.fromiter(chain([0], lengths), np.int64)))

    def at(self, place: int) -> NDArray[np.integer]:
        return self.values[self.starts[place] : self.starts[place + 1]]

    def is_whole(self, count: int, kind: type) -> bool:
        values, starts = self
        if (values.dtype, values.ndim, starts.dtype, starts.shape) != (
            kind,
            1,
            np.int64,
            (count + 1,),
        ):
            return False
        return bool(starts[0] == 0 and starts[-1] == len(values) and (np.diff(starts) >= 0).all())


class _ArrayTrie(TokenTrie[int]):
    """A node whose entries are some `rows` of the spellings."""

    def __init__(self, spellings: _Ragged, rows: NDArray[np.int64], depth: int = 0) -> None:
        self._spellings, self._rows, self.depth = spellings, rows, depth

    def _ends_here(self) -> NDArray[np.bool_]:
        starts = self._spellings.starts
        return np.equal(starts[self._rows] + self.depth, starts[self._rows + 1])

    @cached_property
    def ending(self) -> list[int]:
        return list(self._rows[self._ends_here()].tolist())

    @cached_property
    def children(self) -> dict[int, Self]:
        rows = self._rows[~self._ends_here()]
        tokens = self._spellings.values[self._spellings.starts[rows] + self.depth]
        order = np.argsort(tokens, kind="stable")
        rows, tokens = rows[order], tokens[order]
        # The unspellable entries sort first, and come before the first cut.
        cuts = np.flatnonzero(np.diff(tokens, prepend=_UNSPELLABLE))
        return {
            token: type(self)(self._spellings, rows[start:stop], self.depth + 1)
            for token, (start, stop) in zip(
                tokens[cuts].tolist(), pairwise([*cuts.tolist(), len(rows)]), strict=True
            )
        }


class Catalogue:
    """Texts that are spelled in one model's tokens, for `constrain(model, allowed=catalogue)`.

    Spelling a long list is slow, so save the catalogue, and load it in later runs. It has a length,
    and can be indexed and iterated.

    Args:
        scorer: The model. Any other with the same tokenizer may use the catalogue too.
        entries: The texts. One that comes twice is kept once.
        example: An input like those that you will search, since a prompt's end decides how a first
            word is spelled. The default suits a chat, a translation, and a prompt that ends in a
            word or a colon. After an input of another kind, the entries are spelled once more.

    Raises:
        BeamstarError: There are no entries, or the vocabulary can spell none of them.
    """

    def __init__(self, scorer: Scorer, entries: Iterable[str], *, example: Input = "a") -> None:
        check_many("entries", entries)
        texts = list(entries)
        if wrong := [each for each in texts if not isinstance(each, str)]:
            raise BeamstarError(f"a catalogue's entries are texts, not {wrong[0]!r:.60}")
        if not (texts := list(dict.fromkeys(texts))):
            raise BeamstarError("a catalogue needs at least one entry")
        data = np.frombuffer(checked_text("".join(texts), "an entry").encode(), np.uint8)
        self._set_up(scorer, _Ragged.of(data, (len(text.encode()) for text in texts)), {})
        self.trie(self._speller.context(example))

    def _set_up(self, scorer: Scorer, texts: _Ragged, spellings: dict[str, _Ragged]) -> None:
        check_scorer(scorer)
        self._speller, self._texts, self._spellings = Speller(scorer), texts, spellings
        self._digest = _digest_of(self._speller)
        self._tries: dict[str, TokenTrie[int]] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._texts.starts) - 1

    def __getitem__(self, index: int) -> str:
        return self._texts.at(range(len(self))[index]).tobytes().decode(errors="replace")

    def __iter__(self) -> Iterator[str]:
        return self._between(0, len(self))

    def save(self, path: FilePath) -> None:
        """Write the entries and their tokens. The command line expects the suffix `.catalogue`."""
        with self._lock:
            spellings = dict(self._spellings)
        header = {"format": _FORMAT, "version": _VERSION, "tokenizer": self._digest}
        text = json.dumps(header | {"contexts": list(spellings)})
        arrays: dict[str, NDArray[np.integer]] = {"header": np.frombuffer(text.encode(), np.uint8)}
        for name, part in [("texts", self._texts), *enumerate(spellings.values())]:
            arrays |= {f"{name}_values": part.values, f"{name}_starts": part.starts}
        np.savez(archive := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        with write_atomically(path) as file, compressing(file, path) as stream:
            stream.write(archive.getbuffer())

    @classmethod
    def load(cls, path: FilePath, scorer: Scorer) -> Self:
        """Open a saved catalogue, for a model with the tokenizer that spelled it.

        Raises:
            BeamstarError: The file is no catalogue, is damaged, or is for another tokenizer.
        """
        digest, texts, spellings = _read(path)
        self = object.__new__(cls)
        self._set_up(scorer, texts, spellings)
        self._check(self._speller, digest, os.fspath(path))
        return self

    def check_tokenizer(self, speller: Speller) -> None:
        if (
            speller.tokenizer is not self._speller.tokenizer
            or speller.end_ids != self._speller.end_ids
        ):
            self._check(speller, self._digest, "the catalogue")

    def trie(self, context: str) -> TokenTrie[int]:
        with self._lock:
            if context not in self._spellings:
                self._spellings[context] = self._spell(context)
            if context not in self._tries:
                self._tries[context] = _ArrayTrie(self._spellings[context], np.arange(len(self)))
            return self._tries[context]

    def _between(self, first: int, stop: int) -> Iterator[str]:
        data, starts = self._texts.values.data, self._texts.starts[first : stop + 1].tolist()
        return (str(data[start:end], "utf-8", "replace") for start, end in pairwise(starts))

    def _spell(self, context: str) -> _Ragged:
        parts, lengths, left_out = [], list[int](), list[str]()
        for first in range(0, len(self), _CHUNK):
            texts = list(self._between(first, first + _CHUNK))
            spelled = _spelled(self._speller, texts, context)
            left_out += (t for t, s in zip(texts, spelled, strict=True) if s is _UNSPELLABLE)
            lengths += map(len, spelled)
            parts.append(np.fromiter(chain.from_iterable(spelled), np.int32))
        if len(left_out) == len(self):
            raise unspellable(left_out)
        if left_out and not self._spellings:
            note_left_out(left_out, "catalogue's entries")
        return _Ragged.of(np.concatenate(parts), lengths)

    def _check(self, speller: Speller, digest: str, name: str) -> None:
        rows = range(0, len(self), -(-len(self) // _SPELLED_AGAIN))
        texts = [self[row] for row in rows]
        if digest != _digest_of(speller) or any(
            _spelled(speller, texts, context) != [spellings.at(row).tolist() for row in rows]
            for context, spellings in list(self._spellings.items())
        ):
            raise BeamstarError(
                f"{name} was made for another tokenizer; make it again for this model"
            )


def _spelled(speller: Speller, texts: Sequence[str], context: str) -> list[list[int]]:
    return [_UNSPELLABLE if each is None else each for each in speller.outputs(texts, context)]


def _digest_of(speller: Speller) -> str:
    """It covers the bytes of each token. Unused ids at the end differ within a family of models."""
    pieces = b"\xff\xfe".join(speller.tokenizer.pieces).rstrip(b"\xff\xfe")
    return hashlib.sha256(pieces).hexdigest()


def _read(path: FilePath) -> tuple[str, _Ragged, dict[str, _Ragged]]:
    """A file's tokenizer digest, its texts, and their tokens by context."""
    with open_bytes(path) as stream:
        data = stream.read()
    try:
        archive = np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False)
        header = json.loads(archive["header"].tobytes())
        if header["format"] != _FORMAT:
            raise ValueError
        if header["version"] != _VERSION:
            raise BeamstarError(f"{os.fspath(path)} needs a later release of beamstar")
        texts, *spellings = (
            _Ragged(archive[f"{name}_values"], archive[f"{name}_starts"])
            for name in ["texts", *range(len(header["contexts"]))]
        )
        count = len(texts.starts) - 1
        if not (count and texts.is_whole(count, np.uint8)):
            raise ValueError
        if not all(each.is_whole(count, np.int32) for each in spellings):
            raise ValueError
        return header["tokenizer"], texts, dict(zip(header["contexts"], spellings, strict=True))
    except BeamstarError:
        raise
    except (
        EOFError,
        KeyError,
        RuntimeError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ):
        raise BeamstarError(f"{os.fspath(path)} is not a catalogue, or is damaged") from None
