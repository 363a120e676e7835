"""The files that go with an index: its words, and their inverse document frequencies."""

import json
import os
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import TypeGuard, TypeVar

from beamstar._support.files import FilePath, name_of, open_bytes, read_lines
from beamstar.auditing.index import quote, to_number, to_whole
from beamstar.errors import BeamstarError

Word = TypeVar("Word")

_PICKLE = re.compile(
    rb"\x80[\x02-\x05]|\(dp0\n|\(lp0\n|ccopy_reg\n"
    rb"|\x93NUMPY.{0,40}'\|O'",
    re.DOTALL,
)
_ID_FIRST = re.compile(r"(\d+)[\t,; ]+(.+?)(?:\t\d+)?")  # gensim adds a document frequency.
_NUMBER_LAST = re.compile(r"(.+?)[\t,; ]+(\d+)")

NO_VOCABULARY = (
    "it holds word ids, not words; give its vocabulary with --vocabulary. A hashed index has none, "
    "so beamstar cannot audit it; that does not make it safe, for anyone can hash a dictionary"
)


def refuse_pickle(head: bytes, name: str) -> None:
    with suppress(zlib.error):  # joblib compresses its pickles with bare zlib.
        head = zlib.decompressobj().decompress(head, 64) or head
    if _PICKLE.match(head):
        raise BeamstarError(
            f"{name}: this is a pickle, which can run code when it is read, so beamstar never "
            "opens one; load it yourself and call beamstar.audit, or save it as .npz or JSON"
        )


def _read(path: FilePath) -> object:
    """The JSON value in a file, or else the tuple of its lines that are not blank."""
    with open_bytes(path) as stream:
        refuse_pickle(stream.peek(64), name_of(path))
    lines = tuple(stripped for line in read_lines(path) if (stripped := line.strip()))
    text = "\n".join(lines)
    if not re.match(r'\{\s*"[^"\n]|\[\s*("[^"\n]|[\d.]+\s*[,\]])', text):
        return lines
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BeamstarError(f"{name_of(path)}: this starts as JSON, but: {error}") from error


def _is_path(source: object) -> TypeGuard[FilePath]:
    return isinstance(source, str | os.PathLike)


def read_vocabulary(source: object) -> list[str]:
    """The words by column, from a file, a list, or a mapping between words and ids."""
    name = name_of(source) if _is_path(source) else "the vocabulary"
    found = _read(source) if _is_path(source) else source
    if _is_path(source) and isinstance(found, tuple):
        found = _from_lines(found, name)
    elif isinstance(found, Mapping):
        pairs = list(found.items())
        if all(isinstance(word, str) for _, word in pairs):
            pairs = [(word, to_whole(str(id))) for id, word in pairs]
        found = _by_id(pairs, name)
    words = list(found) if isinstance(found, Iterable) else []
    if not words or not all(isinstance(word, str) for word in words):
        raise BeamstarError(f"{name}: not a list of words, nor a mapping between words and ids")
    return list(map(str, words))


def _is_numbering(ids: Sequence[object]) -> bool:
    whole = sorted(int(id) for id in ids if isinstance(id, Integral))
    return any(whole == list(range(first, first + len(ids))) for first in (0, 1))


def _by_id(pairs: Sequence[tuple[Word, object]], name: str) -> list[Word]:
    if not _is_numbering([id for _, id in pairs]):
        raise BeamstarError(
            f"{name}: the ids of its {len(pairs):,} words must count up from 0 or 1, with no gap"
        )
    return [word for word, _ in sorted(pairs, key=lambda pair: int(str(pair[1])))]


def _from_lines(lines: tuple[str, ...], name: str) -> list[str]:
    """A word a line, perhaps beside its id or its count. One line of heading may precede ids."""
    words = list(lines)
    for body in (lines, lines[1:]) if len(lines) > 2 else ():
        if all(found := [_ID_FIRST.fullmatch(line) for line in body]):
            words = _by_id([(match[2], int(match[1])) for match in found if match], name)
            break
        if all(found := [_NUMBER_LAST.fullmatch(line) for line in body]):
            pairs = [(match[1], int(match[2])) for match in found if match]
            is_numbered = _is_numbering([id for _, id in pairs])
            if is_numbered or body is lines:
                words = _by_id(pairs, name) if is_numbered else [word for word, _ in pairs]
                break
    if all(len(word) > 2 and word[0] == word[-1] == '"' for word in words):
        return [word[1:-1].replace('""', '"') for word in words]
    return words


def check_size(words: list[str], columns: int, rows: int, name: str) -> None:
    """Refuse a vocabulary that does not fit a matrix."""
    if len(words) != columns:
        hint = "it must be the one that the index was made with"
        if len(words) == rows:
            hint = "if its documents are columns, pass --transpose"
        raise BeamstarError(
            f"{name} has {columns:,} columns, but the vocabulary has {len(words):,} words; {hint}"
        )


def read_idf(source: object, words: list[str] | None) -> dict[str, float]:
    """Each word's idf, from a mapping, or from numbers in the order of `words`."""
    name = name_of(source) if _is_path(source) else "the idf"
    found = _read(source) if _is_path(source) else source
    if _is_path(source) and isinstance(found, tuple):
        for line in found:
            if to_number(line) is None:
                raise BeamstarError(f"{name}: expected a number on each line, found {quote(line)}")
        found = list(map(float, found))
    if not isinstance(found, Mapping):
        if words is None:
            raise BeamstarError(f"{name}: for this index, give a JSON object of each word's idf")
        numbers = list(found) if isinstance(found, Iterable) else []
        if len(numbers) != len(words):
            raise BeamstarError(f"{name} has {len(numbers):,} numbers for {len(words):,} words")
        found = dict(zip(words, numbers, strict=True))
    if not all(isinstance(value, Real) for value in found.values()):
        raise BeamstarError(f"{name}: each word's idf must be a number")
    return {word: float(value) for word, value in found.items()}
