"""Matrices in memory, and SciPy's .npz files."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import IO, TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from beamstar.auditing.index import Index, IndexedDocument, numbered_document, quote
from beamstar.auditing.readers.source import IndexFile, IndexReader
from beamstar.auditing.readers.vocabulary import check_size, refuse_pickle
from beamstar.errors import BeamstarError
from beamstar.io.files import FilePath, name_of, open_bytes, seekable

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_ROWS = 4096
_ARRAYS = [
    *("format", "shape", "data", "indices", "indptr"),
    *("row", "col", "coords", "offsets", "_is_array"),
]


def _as_numbers(given: object) -> NDArray[np.generic]:
    array = np.asarray(given)
    return array if array.dtype == bool else array.astype(np.float64)


def as_rows(given: object, transpose: bool = False) -> "csr_array":
    """A CSR matrix whose rows keep the order of their entries, which converting would sort."""
    from scipy import sparse

    try:
        matrix: csr_array = (
            given if sparse.issparse(given) else sparse.csr_array(_as_numbers(given))
        )
        if matrix.ndim != 2:
            raise ValueError("it does not have two dimensions")
    except (TypeError, ValueError) as error:
        raise BeamstarError(f"the index is not a file's name or a matrix: {error}") from error
    matrix = matrix.T if transpose else matrix
    if matrix.format == "csr":
        return matrix
    entries = matrix.tocoo()
    order = np.argsort(entries.row, kind="stable")
    starts = np.searchsorted(entries.row[order], np.arange(matrix.shape[0] + 1))
    return sparse.csr_array((entries.data[order], entries.col[order], starts), shape=matrix.shape)


def matrix_index(matrix: "csr_array", words: Sequence[str], name: str, format: str) -> Index:
    """The index of a matrix from `as_rows`."""
    check_size(words, matrix.shape[1], matrix.shape[0], name)

    def documents() -> Iterator[IndexedDocument]:
        for row in range(matrix.shape[0]):
            entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
            values = matrix.data[entries].astype(np.float64).tolist()
            yield numbered_document(row, words, matrix.indices[entries].tolist(), values)

    return Index(name, format, documents, binary=matrix.dtype == bool or None)


class _Member:
    """An array of an .npz file, read from the front."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        npy = np.lib.format
        is_first = npy.read_magic(stream) == (1, 0)
        shape, _, self._dtype = (
            npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
        )(stream)
        if len(shape) != 1 or self._dtype.kind not in "biuf":
            raise ValueError("an array is not a list of real numbers")

    def take(self, count: int) -> NDArray[np.number]:
        return np.frombuffer(self._stream.read(count * self._dtype.itemsize), self._dtype, count)


@contextmanager
def _open_archive(path: FilePath) -> Iterator[tuple[zipfile.ZipFile, IO[bytes]]]:
    name = name_of(path)
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(seekable(stack.enter_context(open_bytes(path))))
            archive = stack.enter_context(zipfile.ZipFile(stream))
            for member in archive.namelist()[:100]:
                with archive.open(member) as array:
                    refuse_pickle(array.read(64), f"{name} ({member})")
            if not {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist()):
                raise BeamstarError(
                    f"{name}: a zip file, but not a matrix from scipy.sparse.save_npz; unpack "
                    "it, and give the index's own file"
                )
            yield archive, stream
    except BeamstarError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        LookupError,
        TypeError,
        RuntimeError,
    ) as error:
        raise BeamstarError(f"{name}: the .npz file is damaged or cut short ({error})") from error


def _is_npz(file: IndexFile) -> bool:
    if file.head.startswith(b"\x93NUMPY"):
        raise BeamstarError(f"{file.name}: a dense array; save it with scipy.sparse.save_npz")
    return file.head.startswith(b"PK\x03\x04")


def _read_npz(file: IndexFile) -> Index:
    index = _read_matrix(file)
    with _open_archive(file.path) as (archive, _):
        others = [name for name in archive.namelist() if name.removesuffix(".npy") not in _ARRAYS]
    index.unread += [f"it also holds an array that was not read: {quote(name)}" for name in others]
    return index


def _read_matrix(file: IndexFile) -> Index:
    """A CSR matrix is streamed. One of another layout is loaded whole."""
    path, name, transpose = file.path, file.name, bool(file.reading.transpose)
    with _open_archive(path) as (archive, stream):
        layout, shape = (
            np.load(archive.open(f"{key}.npy")).tolist() for key in ("format", "shape")
        )
        words = file.needed_words(shape[not transpose])
        if layout not in ("csr", b"csr") or transpose:
            from scipy import sparse

            stream.seek(0)
            matrix = sparse.load_npz(stream)
            if hasattr(matrix, "check_format"):
                matrix.check_format()
            return matrix_index(as_rows(matrix, transpose), words, name, "npz")
        rows, columns = map(int, shape)
        is_binary = _Member(archive.open("data.npy")).take(0).dtype == bool
    check_size(words, columns, rows, name)

    def documents() -> Iterator[IndexedDocument]:
        with _open_archive(path) as (archive, _):
            starts, indices, data = (
                _Member(archive.open(f"{key}.npy")) for key in ("indptr", "indices", "data")
            )
            bounds = starts.take(1).tolist()
            for first in range(0, rows, _ROWS):
                bounds = [bounds[-1], *starts.take(min(_ROWS, rows - first)).tolist()]
                for row, (start, stop) in enumerate(pairwise(bounds), first):
                    if stop < start:
                        raise ValueError(f"row {row} ends before it starts")
                    values = data.take(stop - start).astype(np.float64).tolist()
                    yield numbered_document(row, words, indices.take(stop - start).tolist(), values)

    return Index(name, "npz", documents, binary=is_binary or None)


NPZ = IndexReader(_is_npz, _read_npz, ("vocabulary", "transpose"), is_text=False)
