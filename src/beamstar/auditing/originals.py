"""The texts that an index was made from, tokenized in the way that the index was."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from beamstar.auditing.analyzers.base import PIECE, UNSPACED, Analyzer, caseless, without_accents
from beamstar.auditing.index import Index, IndexedDocument, Tokenize, quote
from beamstar.auditing.readers.source import check_is_file
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath
from beamstar.io.formats import FileOptions
from beamstar.io.records import FileRecord
from beamstar.io.tables import cell_text
from beamstar.io.texts import TextReader
from beamstar.ngram.text import fold, split_words

_SAMPLE = 200
_MIN_SHARE_OF_STEMS = 0.95  # Libraries' stemmers differ on a few words.
_ID_FIELDS = ("id", "doc_id", "docid", "doc", "document_id", "rowid", "_id")
_LONGEST_WORD = 8  # In a script without spaces.


def _words_alone(text: str) -> list[str]:
    return [token for token in split_words(text) if any(map(str.isalnum, token))]


_TOKENIZERS: list[Tokenize] = [
    str.split,
    split_words,
    _words_alone,
    re.compile(r"\w\w+").findall,  # scikit-learn's
    re.compile(r"\w+").findall,
    re.compile(r"[^\W\d]{2,}").findall,  # gensim's
    re.compile(r"\w+|[^\w\s]").findall,
    lambda text: re.sub(r"[^\w\s]", "", text).split(),  # R's tm
    lambda text: re.findall(r"[^\W_]+", without_accents(text)),  # SQLite's
    re.compile(r"\w+(?:['’]\w+)?").findall,
]


class OriginalTexts:
    """A file of texts, a DataFrame, or strings. It can be read many times."""

    def __init__(self, source: FilePath | Iterable[str], files: FileOptions) -> None:
        self._path = source if isinstance(source, str | os.PathLike) else None
        self._reader = TextReader(self._path or "the originals", files)
        self.name = self._reader.name
        self._held = [] if self._path is not None else _in_memory(source)
        if self._path is not None:
            check_is_file(self._path)

    def _records(self) -> Iterator[FileRecord]:
        if self._path is not None:
            return self._reader.records()
        return (FileRecord(f"item {number}", item) for number, item in enumerate(self._held, 1))

    def items(self) -> Iterator[object]:
        return (record.value for record in self._records())

    def __iter__(self) -> Iterator[str]:
        return map(self._reader.text, self._records())


def words_of(texts: Iterable[str]) -> list[str]:
    """The tokens that the usual tokenizers make of these texts, the commonest first."""
    chunks = Counter(chunk for text in texts for chunk in text.split())
    text = " ".join(chunk for chunk, _ in chunks.most_common())
    return list(dict.fromkeys(token for tokenize in _TOKENIZERS for token in tokenize(text)))


class Originals:
    """One text for each document of an index."""

    def __init__(
        self,
        texts: OriginalTexts,
        index: Index,
        documents: int,
        analyzer: Analyzer,
        terms_of: Callable[[IndexedDocument], Sequence[str]],
    ) -> None:
        self.notes: list[str] = []
        self._index, self._analyzer, self._terms_of = index, analyzer, terms_of
        self._documents = documents
        self._texts, self._name = texts, texts.name
        digest, lines, nonempty, last_filled = hashlib.sha256(), 0, 0, 0
        for lines, text in enumerate(self._texts, 1):
            digest.update(ascii(text).encode())
            if text.strip():
                nonempty, last_filled = nonempty + 1, lines
        self.digest = digest.hexdigest()
        self._by_id, self._skips_blanks = self._match_ids(), False
        if self._by_id is None and not last_filled <= documents <= lines:
            self._skips_blanks = nonempty == documents
            if not self._skips_blanks:
                self._by_id = self._match_numbers(lines)
        self._tokenize = self._choose_tokenizer()

    def _match_ids(self) -> list[str] | None:
        """The texts in the index's order, if both name their documents, and in the same way."""
        first = next(self._texts.items(), None)
        if self._index.id_column is None or not isinstance(first, Mapping):
            return None
        ids = [str(document.id) for document in self._index.documents()]
        for key in (key for key in (self._index.id_column, *_ID_FIELDS) if key in first):
            named = [
                cell_text(item.get(key))
                for item in self._texts.items()
                if isinstance(item, Mapping)
            ]
            if named != ids and len(set(named)) == len(named) and set(named) >= set(ids):
                texts = dict(zip(named, self._texts, strict=False))
                return [texts[id] for id in ids]
        return None

    def _match_numbers(self, lines: int) -> list[str]:
        """An index with no row for an empty document may number the others by their lines."""
        documents = self._index.documents() if self._index.lacks_empty else ()
        ids = [document.id for document in documents if isinstance(document.id, int)]
        first = 0 if 0 in ids else 1 if lines in ids else None
        if (
            len(ids) < self._documents
            or first is None
            or not first <= min(ids) <= max(ids) < lines + first
        ):
            raise BeamstarError(
                f"{self._name}: {lines:,} texts for the index's {self._documents:,} documents; "
                "give one a line in the index's order, or a table with their ids"
            )
        texts = list(self._texts)
        return [texts[id - first] for id in ids]

    def __iter__(self) -> Iterator[str]:
        if self._by_id is not None:
            return iter(self._by_id)
        texts = filter(str.strip, self._texts) if self._skips_blanks else self._texts
        return islice(texts, self._documents)

    def tokens(self, text: str, terms: Sequence[str]) -> list[str]:
        """The text's tokens. A script without spaces is split at `terms`, the indexed words."""
        return _tokens_of(self._tokenize, text, terms)

    def document_frequencies(self) -> Counter[str]:
        """The number of texts that contain each case-folded word."""
        rows = zip(self, map(self._terms_of, self._index.documents()), strict=False)
        return Counter(word for row in rows for word in set(map(fold, self.tokens(*row))))

    def _choose_tokenizer(self) -> Tokenize:
        """The vectorizer's, or else the one that gives the index's words best."""
        rows = zip(map(self._terms_of, self._index.documents()), self, strict=False)
        sample = list(islice((row for row in rows if row[0]), _SAMPLE))

        def fit(tokenize: Tokenize) -> tuple[float, int]:
            tokens = [_tokens_of(tokenize, text, terms) for terms, text in sample]
            shares = map(self._analyzer.share_explained, (terms for terms, _ in sample), tokens)
            explained, entries = map(sum, zip((0, 0), *shares, strict=True))
            return explained / max(1, entries), -sum(len(set(map(fold, each))) for each in tokens)

        # A tokenizer that stems, or cuts into subwords, does not give the text's own words.
        is_usable = self._index.hashing or not self._analyzer.description
        best = (self._index.tokenize if is_usable else None) or max(_TOKENIZERS, key=fit)
        if (share := fit(best)[0]) < 0.5:
            raise BeamstarError(
                f"{self._name}: these texts hold only {share:.0%} of their documents' words; give "
                "the index's own texts in its order, or name its stemmer with --stemmer"
            )
        if not self._analyzer.description:
            self._note_missing(sample)
        elif share < _MIN_SHARE_OF_STEMS and not self._analyzer.understates:
            self.notes.append(
                f"the originals hold only {share:.0%} of their documents' stems, and the rest "
                "count as mistakes; check that the texts are the index's own, and whole"
            )
        return best

    def _note_missing(self, sample: list[tuple[Sequence[str], str]]) -> None:
        """A word of the index that its own text lacks counts as a mistake of the recovery."""
        missing = [
            word
            for terms, text in sample
            for word in set(PIECE.findall(caseless(" ".join(terms))))
            - set(PIECE.findall(caseless(text)))
            if word not in "".join(PIECE.findall(caseless(text)))
        ]
        if missing:
            self.notes.append(
                "some of the index's words are not in their originals, and count as mistakes; "
                "check that the texts are the index's own, and their encoding "
                f"(--originals-encoding); one is {quote(min(missing))}"
            )


def _in_memory(source: object) -> list[object]:
    if hasattr(source, "columns") and hasattr(source, "to_dict"):
        return source.to_dict("records")
    items = list(source) if isinstance(source, Iterable) else [source]
    if not all(isinstance(item, str | Mapping) for item in items):
        raise BeamstarError("the originals must be a file's name, a DataFrame, or a str a document")
    return items


def _tokens_of(tokenize: Tokenize, text: str, terms: Sequence[str]) -> list[str]:
    if not text.isascii() and UNSPACED.search(text):
        known = set(" ".join(terms).split())
        text = UNSPACED.sub(lambda run: f" {' '.join(_segment(run[0], known))} ", text)
    return " ".join(tokenize(text)).split()


def _segment(run: str, known: set[str]) -> Iterator[str]:
    """Cut Chinese, Japanese or Thai at the longest of the index's words."""
    start = 0
    while start < len(run):
        ends = [len(run), *range(min(len(run), start + _LONGEST_WORD), start, -1)]
        end = next((end for end in ends if run[start:end] in known), start + 1)
        yield run[start:end]
        start = end
