"""Telling a model's format by its content, and a new file's by its name."""

import io
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, TypeAlias, get_args

from beamstar._support.options import check_choice
from beamstar._support.progress import Progress
from beamstar.errors import BeamstarError
from beamstar.io.files import COMPRESSED_SUFFIXES, FilePath, name_of, open_bytes, seekable
from beamstar.io.writing import compressing
from beamstar.ngram.formats import mapping, store

if TYPE_CHECKING:
    from beamstar.ngram.formats.kenlm import KenlmBinary

ModelFormat: TypeAlias = Literal["beamstar", "arpa"]

_SPHINX = b"Trie Language Model"
_SPHINX_DUMP = b"Darpa Trigram LM"
_KENLM = b"mmap lm http://kheafield.com/code"


def read_model(
    path: FilePath, verify: bool | None, progress: Progress, copy_limit: int = mapping.COPY_LIMIT
) -> tuple[store.Contents, "KenlmBinary | None"]:
    """Read a model's file in any format, as the arguments of `NgramModel`.

    Each reader is imported when it is needed.
    """
    name = name_of(path)
    with open_bytes(path) as stream:
        head = stream.peek(64)[:64]
        if head.startswith(store.MAGIC):
            if isinstance(stream.raw, io.FileIO) and stream.seekable():
                return store.read(mapping.file_bytes(stream, name, copy_limit), name, verify), None
            return store.read(store.read_stream(stream, name), name, verify), None
        if head.startswith(_KENLM):
            from beamstar.ngram.formats.kenlm import read_kenlm

            with seekable(stream) as file:
                file.flush()
                return read_kenlm(mapping.file_bytes(file, name, copy_limit), name, verify)
        if head.startswith(_SPHINX):
            from beamstar.ngram.formats.sphinx import read_sphinx

            stream.read(len(_SPHINX))
            return read_sphinx(stream, name), None
        if _SPHINX_DUMP in head[: len(_SPHINX_DUMP) + 4]:
            raise BeamstarError(
                f"{name}: this is a Sphinx DMP file; turn it into an ARPA or trie file with "
                "pocketsphinx_lm_convert"
            )
        if not head:
            raise BeamstarError(f"{name}: not an n-gram model: the file is empty")
        from beamstar.ngram.formats.arpa_reader import read_arpa

        return read_arpa(stream, name, progress), None


def choose_format(path: FilePath, format: str | None) -> str:
    """`format`, or else ARPA for a name such as `x.arpa` or `x.arpa.gz`, and ours for any other."""
    if path == "-":
        raise BeamstarError("a model is written to a file, not to standard output")
    if format is None:
        plain = Path(Path(path).stem if is_compressed(path) else path)
        return "arpa" if plain.suffix.lower() == ".arpa" else "beamstar"
    check_choice("format", format, get_args(ModelFormat))
    return format


def is_compressed(path: FilePath) -> bool:
    return Path(path).suffix.lower() in COMPRESSED_SUFFIXES


def write_model(
    stream: BinaryIO, path: FilePath, format: str, contents: store.Contents, progress: Progress
) -> None:
    """Write to the stream that will become `path`, compressed if its name says so."""
    with compressing(stream, path) as target:
        if format == "arpa":
            from beamstar.ngram.formats.arpa_writer import write_arpa

            write_arpa(target, contents, progress)
        elif target is stream:
            store.write(stream, store.as_streamed(contents))
        else:
            with tempfile.TemporaryFile(dir=Path(path).parent) as plain:
                store.write(plain, store.as_streamed(contents))
                plain.seek(0)
                shutil.copyfileobj(plain, target)
