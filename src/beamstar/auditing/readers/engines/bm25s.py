"""The folder that `bm25s.BM25.save` writes: BM25 scores by word, and the settings behind them."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from beamstar.auditing.index import Index, IndexedDocument, Passage, quote
from beamstar.auditing.readers import passages
from beamstar.auditing.readers.numbered.matrices import as_rows, matrix_index
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.auditing.readers.vocabulary import read_vocabulary
from beamstar.auditing.weights import IDF_FORMULAS, Weighting
from beamstar.errors import BeamstarError
from beamstar.io.files import read_lines, read_text
from beamstar.io.records import literal

_SETTINGS, _CORPUS = "params.index.json", "corpus.jsonl"
_LONGEST_FILE = 2**28
_NO_COUNTS_NOTE = (
    "some documents' scores fit no counts, so only the presence of their words is used; whoever "
    "knows how they were made gets more text"
)


def _read_folder(file: IndexFile) -> Index:
    from scipy import sparse

    folder = Path(file.path)
    words = list(read_vocabulary(folder / "vocab.index.json"))
    try:
        settings = json.loads(read_text(folder / _SETTINGS))
        data, rows, starts = (
            np.load(folder / f"{name}.csc.index.npy", allow_pickle=False)
            for name in ("data", "indices", "indptr")
        )
        size, words = int(settings["num_docs"]), words[: len(starts) - 1]  # The last may be "".
        words, listed = _tokenizers_words(folder, words, np.diff(starts).tolist())
        matrix = sparse.csc_array((data, rows, starts), shape=(size, len(words)))
        matrix.check_format()
        k1, delta, method = float(settings["k1"]), float(settings["delta"]), settings["method"]
        formula = IDF_FORMULAS[settings.get("idf_method") or method]
    except (OSError, EOFError, ValueError, LookupError, TypeError) as error:
        raise BeamstarError(f"{file.name}: not a whole bm25s index ({error})") from error
    idf = formula(np.maximum(np.diff(starts), 1), size).tolist()
    ceilings = {"atire": k1 + 1, "bm25+": k1 + 1, "bm25l": (k1 + 1) * k1 / (k1 + delta)}
    weighting = Weighting(dict(zip(words, idf, strict=True)), "bm25", ceilings.get(method, 1.0))
    scored = matrix_index(as_rows(matrix), words, file.name, "bm25s")

    def documents() -> Iterator[IndexedDocument]:
        for document in scored.documents():
            counts = weighting.counts(document.terms, document.values)
            if counts is None and _NO_COUNTS_NOTE not in index.understated:
                index.understated.append(_NO_COUNTS_NOTE)
            is_empty = list(document.terms) == [""]  # The tokenizer's mark of an empty text.
            values = counts or [1] * len(document.terms)
            yield IndexedDocument(document.id) if is_empty else document._replace(values=values)

    index = Index(file.name, "bm25s", documents, ["BM25 scores were turned back into counts"])
    index.words.update(words, listed)
    if (folder / _CORPUS).exists():
        index.holds_text = f"the folder also stores the corpus itself, in {_CORPUS}"
        index.passages.append(lambda: _corpus(folder))
    for path in sorted(folder.iterdir()):
        if path.name.endswith((".index.json", ".tokenizer.json")):
            index.passages.append(partial(passages.in_text_file, "its settings", path, None))
        elif path.name not in (_CORPUS, "corpus.mmindex.json") and not path.name.endswith(
            ".index.npy"
        ):
            index.unread.append(
                f"the folder also holds a file that was not read: {quote(path.name)}"
            )
    return index


def _tokenizers_words(
    folder: Path, words: list[str], sizes: list[int]
) -> tuple[list[str], list[str]]:
    """An index made with bm25s' `Tokenizer` has its ids for words, and the words in its file.

    `sizes` count each word's documents. Returns those words, and all that the tokenizer lists.
    """
    if not (path := folder / "vocab.tokenizer.json").exists():
        return words, []
    saved = json.loads(read_text(path, _LONGEST_FILE))
    ids = dict(saved["stem_to_sid"] or saved["word_to_id"])
    if all(map(str.isdecimal, filter(None, words))):
        by_id = {str(id): str(word) for word, id in ids.items()}
        words = [
            by_id[word] if word and size else "" for word, size in zip(words, sizes, strict=True)
        ]
    return words, [*ids, *saved["word_to_stem"], *saved["word_to_id"]]


def _corpus(folder: Path) -> Iterator[Passage]:
    for line in read_lines(folder / _CORPUS):
        record = literal(line)
        if isinstance(record, dict) and type(record.get("id")) is int:
            del record["id"]
        yield from passages.in_value("the corpus", line if record is None else record)


BM25S = IndexReader(lambda file: Path(file.path, _SETTINGS).is_file(), _read_folder, is_text=False)
