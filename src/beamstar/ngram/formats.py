"""Telling a model's format by its content."""

from beamstar.errors import BeamstarError
from beamstar.files import Source, name_of, open_bytes
from beamstar.ngram import store

_SPHINX = b"Trie Language Model"


def read_model(path: Source, verify: bool | None = None) -> store.Contents:
    """Read a model in any format. Each reader is imported when it is needed."""
    name = name_of(path)
    with open_bytes(path) as stream:
        head = stream.peek(64)
        if head.startswith(store.MAGIC):
            return store.read(store.view(stream), name, verify)
        if head.startswith(_SPHINX):
            from beamstar.ngram.sphinx import read_sphinx

            return read_sphinx(store.view(stream), name)
    raise BeamstarError(f"{name}: not an n-gram model (beamstar's, ARPA or Sphinx)")
