"""The readers of index files.

To add a format, write a module that defines an `IndexReader` (see source.py), and name it
in `FORMATS`. Its module is imported only when a file is read.
"""

FORMATS = {
    "bm25s": "engines.bm25s:BM25S",
    "sqlite": "engines.sqlite:SQLITE",
    "parquet": "named.frames:PARQUET",
    "workbook": "named.tables:WORKBOOK",
    "npz": "numbered.matrices:NPZ",
    "matrix-market": "numbered.coordinates:MATRIX_MARKET",
    "hathitrust": "named.hathitrust:HATHITRUST",
    "json": "named.nested:JSON",
    "tsvector": "engines.postgres:TSVECTOR",
    "lda-c": "numbered.lines:LDA_C",
    "svmlight": "numbered.lines:SVMLIGHT",
    "uci": "numbered.coordinates:UCI",
    "table": "named.tables:TABLE",
}
"""Each format's reader. The first that recognises a file reads it, and the last takes any."""
