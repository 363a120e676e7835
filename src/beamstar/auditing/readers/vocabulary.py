"""The files that go with an index: its words, and their inverse document frequencies."""

import os
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import TypeGuard, TypeVar

from beamstar.auditing.index import quote, to_number, to_whole
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, name_of, open_bytes, read_lines
from beamstar.io.records import literal
from beamstar.io.tables import cell_text

Word = TypeVar("Word")

_PICKLE = re.compile(
    rb"\x80[\x02-\x05]|\(dp0\n|\(lp0\n|ccopy_reg\n"
    rb"|\x93NUMPY.{0,40}'\|O'",
    re.DOTALL,
)
_ID_FIRST = re.compile(r'"?(\d+)"?[\t,; ] *(.*)')
_NUMBER_LAST = re.compile(r"(.*?) *[\t,; ] *(\d+)")
_QUOTED = re.compile(r'"(?:[^"]|"")*"')

_LONGEST_LINE = 2**28  # JSON puts a whole vocabulary on one.
_HEADINGS = ("word", "words", "term", "terms", "token", "feature", "vocabulary", "x", "0")
_GENSIM = re.compile(r"(\d+)\t(.*)\t\d+")  # An id, a word and its document frequency.

FEWEST_BUCKETS = 256
"""An index without a vocabulary is tried as a hashed one if it has at least this many columns."""
NO_VOCABULARY = (
    "it holds word ids, not words, and they are not the hashes of scikit-learn's "
    "HashingVectorizer; give its vocabulary with --vocabulary. Columns that are hashed in another "
    "way cannot be audited, though anyone can hash a dictionary"
)


class WordList(list[str]):
    """A vocabulary. If its file is ambiguous, the matrix's width chooses among the readings."""

    other_readings: Sequence[list[str]] = ()
    listed: Sequence[str] = ()
    """The words in the order of a mapping's keys."""


def refuse_pickle(head: bytes, name: str) -> None:
    with suppress(zlib.error):  # joblib compresses its pickles with bare zlib.
        head = zlib.decompressobj().decompress(head, 64) or head
    if _PICKLE.match(head):
        raise BeamstarError(
            f"{name}: this is a pickle, which can run code when it is read, so beamstar never "
            "opens one; load it yourself and call beamstar.audit, or save it as .npz or JSON"
        )


def _read(path: FilePath, encoding: str | None) -> object:
    """The list or object in a file, or else the tuple of its lines."""
    with open_bytes(path) as stream:
        refuse_pickle(stream.peek(64), name_of(path))
    lines = tuple(read_lines(path, _LONGEST_LINE, encoding=encoding))
    text = "\n".join(line for line in lines if not line.startswith(("```", "// "))).strip()
    if not re.match(r"""\{\s*(["'][^\n]|\d+:)|\[\s*(["'][^\n]|[\d.]+\s*[,\]])""", text):
        return lines
    if (value := literal(text)) is None:
        raise BeamstarError(f"{name_of(path)}: this starts as JSON, but is not valid")
    return value


def _is_path(source: object) -> TypeGuard[FilePath]:
    return isinstance(source, str | os.PathLike)


def read_vocabulary(source: object, encoding: str | None = None) -> WordList:
    """The words by column, from a file, a list, or a mapping between words and ids."""
    name = name_of(source) if _is_path(source) else "the vocabulary"
    found = _read(source, encoding) if _is_path(source) else source
    if _is_path(source) and isinstance(found, tuple):
        return _from_lines(found, name)
    if isinstance(found, Mapping) and isinstance(model := found.get("model"), Mapping):
        found = model.get("vocab")  # A Hugging Face tokenizer.json
        if isinstance(found, list):
            found = [word for word, _ in found]
    pairs = []
    if isinstance(found, Mapping):
        pairs = list(found.items())
        if all(str(id).isdigit() and isinstance(word, str) for id, word in pairs):
            pairs = [(word, id) for id, word in pairs]
        pairs = [(word, to_whole(cell_text(id))) for word, id in pairs]
        found = _by_id(pairs, name)
    words = list(found) if isinstance(found, Iterable) else []
    if not words or not all(isinstance(word, str) for word in words):
        raise BeamstarError(f"{name}: not a list of words, nor a mapping between words and ids")
    vocabulary = WordList(map(str, words))
    vocabulary.listed = [str(word) for word, _ in pairs]
    return vocabulary


def _is_numbering(ids: Sequence[object]) -> bool:
    whole = sorted(int(id) for id in ids if isinstance(id, Integral))
    return any(whole == list(range(first, first + len(ids))) for first in (0, 1))


def _by_id(pairs: Sequence[tuple[Word, object]], name: str) -> list[Word]:
    if not _is_numbering([id for _, id in pairs]):
        raise BeamstarError(
            f"{name}: the ids of its {len(pairs):,} words must count up from 0 or 1, with no gap"
        )
    return [word for word, _ in sorted(pairs, key=lambda pair: int(str(pair[1])))]


def _from_lines(lines: tuple[str, ...], name: str) -> WordList:
    """A word a line, perhaps beside its id or its count. One line of heading may precede ids."""
    nonempty = [stripped for line in lines if (stripped := line.strip())]
    if not nonempty:
        raise BeamstarError(f"{name}: the file is empty")
    for body in (nonempty, nonempty[1:]):
        if body and all(found := [_GENSIM.fullmatch(line) for line in body]):
            return WordList(_by_id([(match[2], int(match[1])) for match in found if match], name))
    if numbered := _from_columns(nonempty, name):
        return WordList(numbered)
    words = WordList(_unquoted(nonempty))
    whole = _unquoted([line.strip() for line in lines])  # A blank line may be a blank word.
    words.other_readings = [whole, whole[: len(whole) - (not whole[-1])]] + [words[1:]] * (
        words[0].lower() in _HEADINGS
    )
    return words


def _from_columns(lines: list[str], name: str) -> list[str] | None:
    for body in (lines, lines[1:]) if len(lines) > 2 else ():
        if all(found := [_ID_FIRST.fullmatch(line) for line in body]):
            return _unquoted(_by_id([(m[2], int(m[1])) for m in found if m], name))
        if all(found := [_NUMBER_LAST.fullmatch(line) for line in body]):
            pairs = [(match[1], int(match[2])) for match in found if match]
            if _is_numbering([id for _, id in pairs]):
                return _unquoted(_by_id(pairs, name))
            if body is lines or re.match("|".join(_HEADINGS[:-2]), lines[0].strip('"').lower()):
                return _unquoted([word for word, _ in pairs])
    return None


def _unquoted(words: list[str]) -> list[str]:
    """CSV quotes every word, or only those that need it."""
    quoted = [word for word in words if _QUOTED.fullmatch(word)]
    if len(quoted) < len(words) and not all(
        re.search('[,;"]', word[1:-1] or ",") for word in quoted
    ):
        return words
    return [word[1:-1].replace('""', '"') if _QUOTED.fullmatch(word) else word for word in words]


def check_size(words: Sequence[str], columns: int, rows: int, name: str) -> None:
    """Refuse a vocabulary that does not fit a matrix, in any reading."""
    if isinstance(words, WordList) and len(words) != columns:
        words[:] = next((each for each in words.other_readings if len(each) == columns), words)
    if len(words) != columns:
        hint = "it must be the one that the index was made with"
        if len(words) == rows:
            hint = "if its documents are columns, pass --transpose"
        raise BeamstarError(
            f"{name} has {columns:,} columns, but the vocabulary has {len(words):,} words; {hint}"
        )


def read_idf(source: object, words: Sequence[str] | None, encoding: str | None) -> dict[str, float]:
    """Each word's idf, from a mapping, or from numbers in the order of `words`."""
    name = name_of(source) if _is_path(source) else "the idf"
    found = _read(source, encoding) if _is_path(source) else source
    if _is_path(source) and isinstance(found, tuple):
        found = [line for line in found if line.strip()]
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
