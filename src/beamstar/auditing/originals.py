"""The texts that an index was made from, cut into tokens as the index's maker cut them."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from beamstar._support.files import FilePath, name_of, read_lines
from beamstar.auditing.index import Index, Tokenizer
from beamstar.auditing.readers.source import check_is_file
from beamstar.errors import BeamstarError
from beamstar.ngram.text import fold, split_words

_SAMPLE = 200


def _words_alone(text: str) -> list[str]:
    return [token for token in split_words(text) if any(map(str.isalnum, token))]


_TOKENIZERS: list[Tokenizer] = [
    str.split,
    split_words,
    _words_alone,
    re.compile(r"\w\w+").findall,  # scikit-learn's
    re.compile(r"\w+").findall,
    re.compile(r"[^\W\d]{2,}").findall,  # gensim's
    re.compile(r"\w+|[^\w\s]").findall,
    lambda text: re.sub(r"[^\w\s]", "", text).split(),  # That of R's tm
]


class Originals:
    """One text for each document of an index: a file's lines, or strings."""

    def __init__(self, source: FilePath | Iterable[str], index: Index, documents: int) -> None:
        self._path = source if isinstance(source, str | os.PathLike) else None
        self._name = "the originals" if self._path is None else name_of(self._path)
        self._texts: list[str] = []
        if self._path is not None:
            check_is_file(self._path)
        else:
            self._texts = list(source) if isinstance(source, Iterable) else []
            if not isinstance(source, Iterable) or not all(isinstance(t, str) for t in self._texts):
                raise BeamstarError("the originals must be a file's name, or a str a document")
        self._documents, self._skips_blanks = documents, False
        digest, lines, filled, last_filled = hashlib.sha256(), 0, 0, 0
        for lines, text in enumerate(self._all(), 1):
            digest.update(ascii(text).encode())
            if text.strip():
                filled, last_filled = filled + 1, lines
        self.digest = digest.hexdigest()
        if not last_filled <= documents <= lines:
            if filled != documents:
                raise BeamstarError(
                    f"{self._name}: {lines:,} texts for the index's {documents:,} documents; give "
                    "one a line, in the index's order"
                )
            self._skips_blanks = True
        self._tokenize = self._choose_tokenizer(index)

    def _all(self) -> Iterator[str]:
        return iter(self._texts) if self._path is None else read_lines(self._path)

    def __iter__(self) -> Iterator[str]:
        texts = filter(str.strip, self._all()) if self._skips_blanks else self._all()
        return islice(texts, self._documents)

    def tokens(self, text: str) -> list[str]:
        return [word for token in self._tokenize(text) for word in token.split()]

    def document_frequencies(self) -> Counter[str]:
        """In how many texts each folded word stands."""
        return Counter(word for text in self for word in set(map(fold, self.tokens(text))))

    def _choose_tokenizer(self, index: Index) -> Tokenizer:
        """The vectorizer's, or else the one that gives the index's words best."""
        filled = (pair for pair in zip(index.documents(), self, strict=False) if pair[0].terms)
        sample = [
            (set(fold(" ".join(document.terms)).split()), text)
            for document, text in islice(filled, _SAMPLE)
        ]

        def fit(tokenize: Tokenizer) -> tuple[float, int]:
            found = [set(fold(" ".join(tokenize(text))).split()) for _, text in sample]
            shared = sum(
                len(terms & words) for (terms, _), words in zip(sample, found, strict=True)
            )
            return shared / max(1, sum(len(terms) for terms, _ in sample)), -sum(map(len, found))

        best = index.tokenize or max(_TOKENIZERS, key=fit)
        if (share := fit(best)[0]) < 0.5:
            raise BeamstarError(
                f"{self._name}: these texts hold only {share:.0%} of their documents' words; give "
                "the index's own texts, in its order, and stemmed if it is"
            )
        return best
