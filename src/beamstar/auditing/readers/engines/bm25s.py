"""The folder that `bm25s.BM25.save` writes: BM25 scores by word, and the settings behind them."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from beamstar.auditing.index import Index, IndexedDocument
from beamstar.auditing.readers.numbered.matrices import as_rows, matrix_index
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.auditing.readers.vocabulary import read_vocabulary
from beamstar.auditing.weights import IDF_FORMULAS, Weighting
from beamstar.errors import BeamstarError
from beamstar.io.files import read_text

_SETTINGS = "params.index.json"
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
            yield document._replace(values=counts or [1] * len(document.terms))

    index = Index(file.name, "bm25s", documents, ["BM25 scores were turned back into counts"])
    if (folder / "corpus.jsonl").exists():
        index.holds_text = "the folder also stores the corpus itself, in corpus.jsonl"
    return index


BM25S = IndexReader(lambda file: Path(file.path, _SETTINGS).is_file(), _read_folder)
