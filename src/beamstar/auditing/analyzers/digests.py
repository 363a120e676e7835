"""Terms that are whole hashes of words: MD5 or SHA digests, or fastembed's 32-bit ids.

Two words hardly ever share such a hash. So each is replaced with the word or stem that gives it,
and the index is then audited like any other. A hash with a secret key matches no word.
"""

import base64
import hashlib
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from beamstar.auditing.analyzers.stems import stem_words
from beamstar.auditing.index import Index, IndexedDocument, Passage
from beamstar.auditing.statistics import IndexStatistics

_ALGORITHMS = [
    *("md5", "sha1", "sha256", "sha224", "sha384"),
    *("sha512", "sha3_256", "sha3_512", "blake2b", "blake2s"),
]
_OFTEN_CUT = _ALGORITHMS[:3]
_HEX = re.compile(r"(?:0x|\\x)?([0-9a-fA-F]{8,128})")
_BASE64 = re.compile(r"[\w+/-]{22}==|[\w+/-]{27}=|[\w+/-]{43}=|[\w+/-]{86}==", re.ASCII)
_ID = re.compile(r"#?(-?\d{1,10})", re.ASCII)
_WHOLE_DIGEST = 32  # Hexadecimal digits. A shorter term is a hash only if most terms are like it.
_NUMBERS = 10_000  # The numbers below this are tried too.

_KEYED = (
    "its terms are hashes, and no word gives them under MD5, SHA or MurmurHash, so they seem to be "
    "keyed or salted; whoever has the key reads every word, and without it their counts still "
    "give the commonest words away"
)
_UNNAMED = (
    "its terms are all whole numbers, which may be word ids or keyed hashes; if they stand for "
    "words, give those with --vocabulary, or put them in their place"
)


class Digests(NamedTuple):
    """What was made of an index's hashes."""

    description: str | None
    unknown: str | None
    """Says that some match no word."""
    is_index: bool
    """Whether they are the index's words, and not a few of its terms."""


def _as_hex(term: str) -> str | None:
    if found := _HEX.fullmatch(term):
        return found[1].lower()
    return base64.urlsafe_b64decode(term).hex() if _BASE64.fullmatch(term) else None


def _hex_functions(length: int) -> dict[str, Callable[[bytes], str]]:
    def cut(name: str) -> Callable[[bytes], str]:
        make = getattr(hashlib, name)
        return lambda data: make(data, usedforsecurity=False).hexdigest()[:length]

    sizes = {name: 2 * hashlib.new(name, usedforsecurity=False).digest_size for name in _ALGORITHMS}
    fitting = (
        n for n, size in sizes.items() if size == length or (n in _OFTEN_CUT and size > length)
    )
    return {name.upper().replace("_", "-"): cut(name) for name in fitting}


def _id_functions() -> dict[str, Callable[[bytes], str]]:
    from sklearn.utils import murmurhash3_32

    return {
        "MurmurHash3, as fastembed uses it": lambda data: str(abs(murmurhash3_32(data))),
        "MurmurHash3": lambda data: str(murmurhash3_32(data, positive=True)),
        "signed MurmurHash3": lambda data: str(murmurhash3_32(data)),
        "CRC-32": lambda data: str(zlib.crc32(data)),
    }


def _candidates(words: Collection[str]) -> list[str]:
    lower = list(dict.fromkeys(word.lower() for word in words))
    stems = (stem for each in ("english", "porter") for stem in stem_words(each, lower))
    forms = [*lower, *words, *stems, *map(str.capitalize, lower), *map(str, range(_NUMBERS))]
    return list(dict.fromkeys(forms))


def _best_function(
    functions: dict[str, Callable[[bytes], str]], hashes: set[str], words: list[str]
) -> tuple[str, dict[str, str]]:
    """The function that gives the most of `hashes`, and the word of each that it gives."""
    encoded, best = [word.encode(errors="replace") for word in words], ("", dict[str, str]())
    for name, function in functions.items():
        pairs = zip(map(function, encoded), words, strict=True)
        found = {value: word for value, word in pairs if value in hashes}
        best = (name, found) if len(found) > len(best[1]) else best
        if 2 * len(found) > len(hashes):
            break
    return best


def _hashes_among(frequencies: Counter[str], listed: set[str]) -> tuple[dict[str, str], bool, bool]:
    """The value of each term that may be a hash, whether they are ids, and whether most are."""
    terms = listed.union(frequencies)
    if all(map(_ID.fullmatch, frequencies)):
        return {term: found[1] for term in terms if (found := _ID.fullmatch(term))}, True, True
    values = {term: value for term in terms if len(term) > 7 and (value := _as_hex(term))}
    lettered = sum(frequencies[term] for term in values if not term.isdigit())
    is_index = 2 * lettered > frequencies.total()
    if not is_index:
        values = {t: v for t, v in values.items() if len(v) >= _WHOLE_DIGEST and not t.isdigit()}
    return values, False, is_index


def undo_digests(
    index: Index, stats: IndexStatistics, dictionary: Callable[[], Iterable[str]]
) -> Digests | None:
    """Put words in place of the hashes of `index` and `stats`, if they have any."""
    values, are_ids, is_index = _hashes_among(stats.frequencies, index.words)
    if index.hashing or not values:
        return None
    if is_index:  # Deleted rows may have other hashes.
        passages = (passage for read in index.passages for passage in read())
        others = {passage.text for passage in passages if passage.form == "term"}
        values = _hashes_among(stats.frequencies, index.words | others)[0]
    known = dict.fromkeys(dictionary()).keys()
    if not is_index:  # Such as a checksum that the originals hold as it is.
        values = {term: value for term, value in values.items() if term not in known}
    words, found, names = _candidates(known), dict[str, str](), list[str]()
    for length in [0] if are_ids else sorted(set(map(len, values.values()))):
        hashes = {value for value in values.values() if are_ids or len(value) == length}
        functions = _id_functions() if are_ids else _hex_functions(length)
        name, matched = _best_function(functions, hashes, words)
        if matched and (length >= _WHOLE_DIGEST or 100 * len(matched) > len(hashes)):  # Not chance.
            found, names = found | matched, [*names, name]
    if is_index and not found and are_ids:
        return Digests(None, _UNNAMED, next(iter(values)).startswith("#"))
    unknown = [term for term, value in values.items() if value not in found]
    renamed = {term: found[value] for term, value in values.items() if value in found}
    for term in unknown if is_index else ():
        renamed[term] = f"#{values[term] if are_ids else int(values[term][:10], 16)}"
    _rename(index, stats, renamed)
    if is_index and not found:
        return Digests(None, _KEYED, True)
    which = "its terms" if is_index else "some of its terms"
    return Digests(
        f"{which} are hashes with no key ({', '.join(names)}), which were turned back into words "
        "with a dictionary"
        if found
        else None,
        f"{len(unknown):,} of its hashes match no word that was tried; anyone who guesses such a "
        "word can confirm it, and --originals or --dictionary adds words to try"
        if unknown
        else None,
        is_index,
    )


def _rename(index: Index, stats: IndexStatistics, words: dict[str, str]) -> None:
    def named(terms: Iterable[str]) -> list[str]:
        return [words.get(term, term) for term in terms]

    def in_words(documents: Iterable[IndexedDocument]) -> Iterator[IndexedDocument]:
        return (document._replace(terms=named(document.terms)) for document in documents)

    def passages_in_words() -> Iterator[Passage]:
        for each in (passage for read in readers for passage in read()):
            yield (
                each._replace(text=words.get(each.text, each.text)) if each.form == "term" else each
            )

    hashed, readers, frequencies = index.documents, index.passages, Counter[str]()
    index.passages = [passages_in_words]
    index.documents, index.tokenize = lambda: in_words(hashed()), None
    index.words, index.listed = set(named(index.words)), named(index.listed)
    if index.idf is not None:
        index.idf = dict(zip(named(index.idf), index.idf.values(), strict=True))
    for word, count in zip(named(stats.frequencies), stats.frequencies.values(), strict=True):
        frequencies[word] += count
    stats.frequencies, stats.first = frequencies, list(in_words(stats.first))
    stats.later_unsorted = list(in_words(stats.later_unsorted))
