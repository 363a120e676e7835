"""The readers of index files.

To add a format, write a module that defines an `IndexReader` (see source.py), and name it
in `FORMATS`. Its module is imported only when a file is read.
"""

FORMATS = {
    "npz": "numbered.matrices:NPZ",
    "matrix-market": "numbered.coordinates:MATRIX_MARKET",
    "json": "named.records:JSON",
    "hathitrust": "named.records:HATHITRUST",
    "lda-c": "numbered.lines:LDA_C",
    "svmlight": "numbered.lines:SVMLIGHT",
    "uci": "numbered.coordinates:UCI",
    "table": "named.tables:TABLE",
}
"""Each format's reader. The first that recognises a file reads it, and the last takes any."""
